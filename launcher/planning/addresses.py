"""Ports for agents on this machine."""

import ipaddress
import resource
import socket
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass

from agent.transport.zeromq import tcp
from byzmesh.core import BadInput


@dataclass(frozen=True)
class Endpoint:
    """An agent's place on the network."""

    bind: str
    """Where the agent listens."""
    address: str
    """Where the others find it."""
    slot: int
    """Its place among the agents of its machine."""


def is_loopback(host: str) -> bool:
    """Whether this is `localhost` or a loopback address. No name is resolved."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def check_listenable(host: str) -> None:
    """Refuse a `--listen` that this machine cannot bind."""
    try:
        _bound(host).close()
    except (OSError, ValueError):
        raise BadInput(f"Cannot listen on {host!r}. Give --listen an IP address of this machine.") from None


@contextmanager
def reserved(host: str, agents: Iterable[int]) -> Iterator[dict[int, Endpoint]]:
    """Bind first, then publish. Each port stays held, so that no other run takes it even if its agent dies."""
    with ExitStack() as held:
        sockets = {n: held.enter_context(_bound(host)) for n in agents}
        bound = {n: each.getsockname()[:2] for n, each in sockets.items()}
        if sys.platform != "linux":  # only Linux lets the agent listen on a port that is still held
            held.close()
        near = {"0.0.0.0": "127.0.0.1", "::": "::1"}
        yield {
            n: Endpoint(tcp(ip, port), tcp(near.get(ip, ip), port), slot)
            for slot, (n, (ip, port)) in enumerate(bound.items())
        }


def allow_open_files(count: int) -> None:
    """Raise this process's limit, which its children inherit."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft == resource.RLIM_INFINITY or soft >= count:
        return
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (count, hard))
        return
    advice = "Raise `ulimit -Hn`, or lower --agents."
    raise BadInput(f"This run needs {count} open files, and the limit is {hard}. {advice}")


def _bound(host: str) -> socket.socket:
    ip = ipaddress.ip_address("127.0.0.1" if host == "localhost" else host)
    holder = socket.socket(socket.AF_INET6 if ip.version == 6 else socket.AF_INET)
    try:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind((str(ip), 0))
    except OSError:
        holder.close()
        raise
    return holder
