"""Run a Python script as `__main__`, refusing its connections to anything but this machine."""

import runpy
import sys

LOOPBACK = (None, "localhost", "127.0.0.1", "::1")


def refuse_network(event, arguments):
    if event == "socket.getaddrinfo":
        host = arguments[0]
    elif event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    else:
        return
    if (host.decode() if isinstance(host, bytes) else host) not in LOOPBACK:
        raise RuntimeError(f"an example must run offline, but this one asked for {host!r}")


if __name__ == "__main__":
    sys.addaudithook(refuse_network)
    del sys.argv[0]
    runpy.run_path(sys.argv[0], run_name="__main__")
