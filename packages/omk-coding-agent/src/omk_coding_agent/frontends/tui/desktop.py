"""The user's other programs: the clipboard and the editor."""

import base64
import os
import shlex
import signal
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import anyio

from omk_coding_agent.frontends.tui.screen import Screen
from omk_coding_agent.settings.files import ConfigError

_COPIERS = (("pbcopy",), ("wl-copy",), ("xclip", "-selection", "clipboard"), ("xsel", "-ib"))
_IMAGE_SOURCES = (
    ("wl-paste", "--type", "image/png"),
    ("xclip", "-selection", "clipboard", "-target", "image/png", "-out"),
    ("osascript", "-e", "the clipboard as «class PNGf»"),
)
_PATIENCE_SECONDS = 3


async def copy(text: str, screen: Screen) -> None:
    """Through the terminal, which also works over ssh, and through the first helper there is."""
    data = text.encode(errors="replace")
    screen.display.write_raw(f"\x1b]52;c;{base64.b64encode(data).decode()}\a")
    silent = subprocess.DEVNULL
    for command in _COPIERS:
        with anyio.move_on_after(_PATIENCE_SECONDS), suppress(OSError, subprocess.SubprocessError):
            await anyio.run_process(command, input=data, stdout=silent, stderr=silent)
            return


async def save_clipboard_image(folder: Path) -> Path | None:
    for command in _IMAGE_SOURCES:
        with anyio.move_on_after(_PATIENCE_SECONDS), suppress(OSError, subprocess.SubprocessError):
            data = (await anyio.run_process(command, stdin=subprocess.DEVNULL)).stdout
            if command[0] == "osascript":
                data = bytes.fromhex(data.decode().removeprefix("«data PNGf").rstrip("»\n"))
            if data.startswith(b"\x89PNG"):
                path = folder / f"pasted-{os.urandom(3).hex()}.png"
                path.write_bytes(data)
                return path
    return None


async def edit_elsewhere(text: str, screen: Screen) -> str:
    """The text as it was, if the editor fails."""
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR")
    if not editor:
        raise ConfigError("Set VISUAL or EDITOR to the editor that you want.")
    with tempfile.TemporaryDirectory(prefix="omk-") as folder:
        file = Path(folder, "prompt.md")
        file.write_text(text, "utf-8", "replace")
        async with screen.lent():
            command = [*shlex.split(editor), str(file)]
            # A ctrl+c that is meant for the editor would end omk, and the draft with it.
            handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
            try:
                ran = await anyio.run_process(command, stdout=None, stderr=None, check=False)
            finally:
                signal.signal(signal.SIGINT, handler)
        return text if ran.returncode else file.read_text("utf-8-sig", "replace").rstrip("\n")
