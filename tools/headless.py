"""One tab of a headless Chromium, driven over a pipe. No host name resolves in it."""

import base64
import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "google-chrome"))), None)
# Chromium takes its commands on descriptor 3 and answers on 4.
_LAUNCH = 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1'
_FLAGS = (
    "--headless",
    "--remote-debugging-pipe",
    "--no-first-run",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--disable-component-update",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--no-sandbox",  # It cannot start as root or in most containers, and opens only our own page.
)


class Tab:
    """`errors` collects the page's uncaught exceptions and all that its policy refused."""

    def __init__(self, process: subprocess.Popen) -> None:
        self.errors: list[dict] = []
        self._process, self._unread, self._session = process, b"", {}
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", **target, flatten=True)
        for domain in ("Page", "Runtime", "Log"):
            self.call(f"{domain}.enable")

    def call(self, method: str, **params: object) -> dict:
        request = {"id": 1, "method": method, "params": params, **self._session}
        os.write(self._process.stdin.fileno(), json.dumps(request).encode() + b"\0")
        while "id" not in (message := self._receive()):
            pass
        if "error" in message:
            raise RuntimeError(message["error"])
        return message["result"]

    def open(self, page: Path, fragment: str = "", size: tuple[int, int] = (1280, 800)) -> None:
        metrics = {"width": size[0], "height": size[1], "deviceScaleFactor": 1, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **metrics)
        self.call("Page.navigate", url=f"{page.as_uri()}#{fragment}")
        self.wait_for("document.body?.dataset.layout")

    def evaluate(self, script: str) -> object:
        reply = self.call(
            "Runtime.evaluate", expression=script, awaitPromise=True, returnByValue=True
        )
        if "exceptionDetails" in reply:
            raise RuntimeError(reply["exceptionDetails"])
        return reply["result"].get("value")

    def wait_for(self, condition: str) -> None:
        """Returns once the condition holds and a frame has been drawn since."""
        frame = "new Promise((done) => requestAnimationFrame(() => setTimeout(done, 20)))"
        while not self.evaluate(f"Boolean({condition})"):
            if self.errors:
                raise RuntimeError(self.errors)
            self.evaluate(frame)
        self.evaluate(frame)

    def screenshot(self) -> bytes:
        self.wait_for("document.body.dataset.layout === 'settled'")
        return base64.b64decode(self.call("Page.captureScreenshot")["data"])

    def _receive(self) -> dict:
        while b"\0" not in self._unread:
            if not (chunk := os.read(self._process.stdout.fileno(), 1 << 20)):
                raise RuntimeError("Chromium has exited.")
            self._unread += chunk
        line, _, self._unread = self._unread.partition(b"\0")
        message = json.loads(line)
        method, params = message.get("method"), message.get("params", {})
        if method == "Runtime.exceptionThrown" or params.get("entry", {}).get("level") == "error":
            self.errors.append(params)
        return message


@contextmanager
def headless_tab() -> Iterator[Tab]:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        command = ["/bin/sh", "-c", _LAUNCH, "sh", CHROMIUM, *_FLAGS, f"--user-data-dir={home}"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen(command, env={"HOME": home, "PATH": os.defpath}, **pipes) as process:
            try:
                yield Tab(process)
            finally:
                process.terminate()
