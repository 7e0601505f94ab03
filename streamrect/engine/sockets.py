"""ZeroMQ queues. Every process has one inbox, and connects to the inbox of each that it talks to.

Nothing blocks or drops at a high-water mark: credit is what bounds these queues.
"""

from pathlib import Path

import zmq

Socket = zmq.Socket[bytes]
SUPERVISOR = "up"  # short, since a socket's whole path must fit in about 100 bytes
MOST_MESSAGE_BYTES = 1 << 30


def bind_inbox(context: zmq.Context[Socket], folder: Path, name: int | str) -> Socket:
    socket = context.socket(zmq.PULL)
    socket.rcvhwm = 0
    socket.maxmsgsize = MOST_MESSAGE_BYTES
    socket.bind(f"ipc://{folder}/{name}")
    return socket


def connect(context: zmq.Context[Socket], folder: Path, name: int | str) -> Socket:
    """Wait until the inbox exists and the connection is made."""
    socket = context.socket(zmq.PUSH)
    socket.sndhwm = 0
    socket.immediate = True
    socket.reconnect_ivl = 5
    socket.connect(f"ipc://{folder}/{name}")
    socket.poll(flags=zmq.POLLOUT)
    return socket
