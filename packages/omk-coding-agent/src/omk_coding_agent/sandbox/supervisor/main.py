"""Serves omk's control socket. When that closes, however omk ended, so does everything else."""

import os
import select
import signal
import socket
import sys
import time
from contextlib import suppress
from typing import NoReturn

from . import linux
from .keeper import keep, signal_descendants
from .namespaces import Namespaces
from .wire import BASELINE, Channel


def main() -> NoReturn:
    control = Channel(socket.socket(fileno=os.dup(0)))
    os.dup2(1, 0)
    with_namespaces, bubblewrap = control.receive()
    if sys.platform == "linux":
        linux.rename_process(b"omk-sandbox")
        linux.adopt_orphans()
    try:
        namespaces = Namespaces(bubblewrap) if with_namespaces else None
    except OSError as error:
        control.send(error.strerror or str(error))
        os._exit(1)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: None)
    baseline = None
    with suppress(EOFError, ConnectionError):
        control.send(None)
        while _anchored(control, namespaces):
            tag, descriptors, _, _ = socket.recv_fds(control.socket, 1, 1)
            if not tag:
                break
            if tag == BASELINE:
                baseline = control.receive()
            for descriptor in descriptors:
                _serve_apart(descriptor, control, namespaces)
    _end_everything(namespaces)
    if baseline:
        from .baseline import expected, remove_placeholders, restore

        remove_placeholders(baseline["placeholders"])
        restore(expected(baseline), baseline["set_aside"])
    os._exit(0)


def _anchored(control: Channel, namespaces: Namespaces | None) -> bool:
    """Waits for omk. False if the anchor ends first, after which nothing can be started."""
    lifelines = [namespaces.lifeline] if namespaces else []
    return select.select([control.socket, *lifelines], [], [])[0] == [control.socket]


def _serve_apart(descriptor: int, control: Channel, namespaces: Namespaces | None) -> None:
    # If no process can be made, omk sees the channel close.
    with socket.socket(fileno=descriptor) as connection, suppress(OSError):
        connection.set_inheritable(False)
        if os.fork() == 0:
            control.socket.close()
            _serve(Channel(connection), namespaces)


def _serve(channel: Channel, namespaces: Namespaces | None) -> NoReturn:
    try:
        if namespaces:
            namespaces.lifeline.close()
        request = channel.receive()
        if namespaces and isinstance(request, int):
            from .forwarder import forward

            forward(channel, request, namespaces)
        else:
            keep(channel, request, namespaces)
    finally:
        os._exit(0)


def _end_everything(namespaces: Namespaces | None) -> None:
    if namespaces:
        namespaces.lifeline.close()
    with suppress(ChildProcessError):
        while True:
            if namespaces or sys.platform != "linux":
                os.wait()
            else:
                signal_descendants(signal.SIGKILL)
                os.waitpid(-1, os.WNOHANG)
                time.sleep(0.002)
