"""The sound that says a prompt has settled. Nothing waits for it, and it cannot fail a run."""

import os
import platform
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

import anyio

from omk_agent_core.records import Record
from omk_coding_agent.runner.events import PromptSettled
from omk_coding_agent.settings.schema import Count

_PLAYERS: dict[str, Sequence[Sequence[str]]] = {
    "darwin": [("/usr/bin/afplay", "/System/Library/Sounds/Glass.aiff")],
    "linux": [
        ("/usr/bin/canberra-gtk-play", "-i", "complete"),
        ("/usr/bin/paplay", "/usr/share/sounds/freedesktop/stereo/complete.oga"),
        ("/usr/bin/aplay", "-q", "/usr/share/sounds/alsa/Front_Center.wav"),
    ],
}
_PASSED = (
    "DBUS_SESSION_BUS_ADDRESS DISPLAY LANG LC_ALL PULSE_SERVER SystemRoot TEMP TMP "
    "WAYLAND_DISPLAY WINDIR XDG_RUNTIME_DIR"
).split()
_PLAY_SECONDS = 1


class CompletionSound(Record, frozen=True):
    enabled: bool = True
    on_success: bool = True
    on_failure: bool = True
    on_abort: bool = True
    terminal_bell_fallback: bool = True
    min_duration_ms: Count = 5000

    def is_due(self, settled: PromptSettled, environ: Mapping[str, str]) -> bool:
        enabled = {"0": False, "1": True}.get(environ.get("OMK_COMPLETION_SOUND", ""), self.enabled)
        if not enabled or environ.get("CI", "").lower() not in ("", "0", "false"):
            return False
        if settled.outcome == "completed":
            return self.on_success and settled.duration_ms >= self.min_duration_ms
        return self.on_abort if settled.outcome == "aborted" else self.on_failure


class Notifications(Record, frozen=True):
    completion_sound: CompletionSound = CompletionSound()


def players() -> Sequence[Sequence[str]]:
    is_wsl = "microsoft" in platform.release().lower()
    return () if is_wsl else _PLAYERS.get(sys.platform, ())


async def play(candidates: Sequence[Sequence[str]], bell: Callable[[], None] | None) -> None:
    """The first that works, or else the bell. One that is still playing after a second worked."""
    variables = {name: os.environ[name] for name in _PASSED if name in os.environ}
    silent = subprocess.DEVNULL
    with anyio.move_on_after(None) as done:
        for command in candidates:
            done.deadline = anyio.current_time() + _PLAY_SECONDS
            with suppress(OSError, subprocess.CalledProcessError):
                await anyio.run_process(
                    command,
                    stdin=silent,
                    stdout=silent,
                    stderr=silent,
                    cwd=tempfile.gettempdir(),
                    env=variables,
                )
                return
        if bell:
            bell()
