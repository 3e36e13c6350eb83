"""Host names, looked up in a thread of their own.

ZeroMQ would look them up in its one I/O thread, where a slow answer about a dead peer stalls every link.
"""

from __future__ import annotations

import ipaddress
import socket
import threading
import time
from contextlib import suppress
from urllib.parse import urlsplit

import zmq

from agent.transport.zeromq import tcp
from agent.transport.zeromq.outbox import Outbox

RETRY_SECONDS = 0.2
STUCK_SECONDS = 3.0


def connect(outbox: Outbox, addresses: dict[int, str]) -> None:
    for receiver, address in addresses.items():
        try:
            ipaddress.ip_address(urlsplit(address).hostname or "")
        except ValueError:
            threading.Thread(target=_follow, args=(outbox, receiver, address), daemon=True).start()
        else:
            outbox.lines[receiver].socket.connect(address)


def _follow(outbox: Outbox, receiver: int, address: str) -> None:
    """A peer may not exist yet, or may come back at another address."""
    line, parts, current = outbox.lines[receiver], urlsplit(address), ""
    while not outbox.closing:
        if not current or time.monotonic() - line.sent_at > STUCK_SECONDS:
            with suppress(OSError, zmq.ZMQError):
                found = min(socket.getaddrinfo(parts.hostname, None, type=socket.SOCK_STREAM))  # IPv4 first
                if (latest := tcp(str(found[4][0]), parts.port)) != current:
                    with outbox.lock:
                        if outbox.closing:
                            return
                        if current:
                            line.socket.disconnect(current)
                        line.socket.ipv6 = "[" in latest
                        line.socket.connect(current := latest)
        time.sleep(STUCK_SECONDS / 3 if current else RETRY_SECONDS)
