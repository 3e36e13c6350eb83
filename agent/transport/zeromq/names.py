"""Host names, looked up in a thread of their own.

ZeroMQ would look them up in its one I/O thread, where a slow answer about a dead peer stalls every link.
"""

import ipaddress
import socket
import threading
import time
from contextlib import suppress
from urllib.parse import urlsplit

import zmq

from agent.transport.zeromq import tcp
from agent.transport.zeromq.sender import Sender

RETRY_SECONDS = 0.2
STUCK_SECONDS = 3.0


def connect(sender: Sender, addresses: dict[int, str]) -> None:
    """Connect to each address: at once to a number, and to a name when it resolves."""
    for receiver, address in addresses.items():
        try:
            ipaddress.ip_address(urlsplit(address).hostname or "")
        except ValueError:
            threading.Thread(target=_follow, args=(sender, receiver, address), daemon=True).start()
        else:
            sender.connections[receiver].socket.connect(address)


def _follow(sender: Sender, receiver: int, address: str) -> None:
    """A peer may not exist yet, or may come back at another address."""
    connection, parts, current = sender.connections[receiver], urlsplit(address), ""
    while not sender.closing:
        if not current or time.monotonic() - connection.sent_at > STUCK_SECONDS:
            with suppress(OSError, zmq.ZMQError):
                found = min(socket.getaddrinfo(parts.hostname, None, type=socket.SOCK_STREAM))  # IPv4 first
                if (latest := tcp(str(found[4][0]), parts.port)) != current:
                    with sender.lock:
                        if sender.closing:
                            return
                        if current:
                            connection.socket.disconnect(current)
                        connection.socket.ipv6 = "[" in latest
                        connection.socket.connect(current := latest)
        time.sleep(STUCK_SECONDS / 3 if current else RETRY_SECONDS)
