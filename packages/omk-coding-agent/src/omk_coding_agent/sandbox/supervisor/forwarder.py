"""Offers one TCP port of the host's loopback on the loopback of the session's own network."""

import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from threading import Thread

from .namespaces import Namespaces
from .wire import Channel


def forward(channel: Channel, port: int, namespaces: Namespaces) -> None:
    """Answers with why it cannot, or with nothing; then serves until the channel closes."""
    try:
        with ThreadPoolExecutor(1, initializer=namespaces.join_network) as inside:
            listeners = inside.submit(_listen, port).result()
    except OSError as error:
        channel.send(error.strerror)
        return
    for listener in listeners:
        Thread(target=_accept, args=(listener, port), daemon=True).start()
    channel.send(None)
    channel.receive()


def _listen(port: int) -> list[socket.socket]:
    listeners = [socket.create_server(("127.0.0.1", port))]
    with suppress(OSError):  # not every kernel has IPv6
        listeners.append(socket.create_server(("::1", port), family=socket.AF_INET6))
    return listeners


def _accept(listener: socket.socket, port: int) -> None:
    while True:
        Thread(target=_connect, args=(listener.accept()[0], port), daemon=True).start()


def _connect(inside: socket.socket, port: int) -> None:
    with inside, suppress(OSError), socket.create_connection(("localhost", port)) as outside:
        replies = Thread(target=_copy, args=(outside, inside), daemon=True)
        replies.start()
        _copy(inside, outside)
        replies.join()


def _copy(source: socket.socket, sink: socket.socket) -> None:
    with suppress(OSError):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(1 << 16):
            sink.sendall(data)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_WR)
