"""Keys and header values in `auth.json` and `models.json`: literals, `$NAME` and `!command`."""

import os
import re
import subprocess

import anyio

from omk_coding_agent.settings.files import ConfigError

COMMAND_TIMEOUT_SECONDS = 30
_REFERENCE = r"\$(?:([$!])|\{(\w+)\}|([A-Za-z_]\w*))"


def variables_in(value: str) -> list[str]:
    if value.startswith("!"):
        return []
    return [braced or bare for escape, braced, bare in re.findall(_REFERENCE, value) if not escape]


def is_resolvable(value: str) -> bool:
    """Judged without running a command."""
    return all(os.environ.get(name) for name in variables_in(value))


async def resolve(value: str, source: str) -> str:
    if value.startswith("!"):
        return await _output_of(value[1:], source)
    if unset := [name for name in variables_in(value) if not os.environ.get(name)]:
        raise ConfigError(f"{source} needs the variable {unset[0]}, which is not set.")
    return re.sub(_REFERENCE, lambda found: found[1] or os.environ[found[2] or found[3]], value)


async def _output_of(command: str, source: str) -> str:
    # Neither the command nor its output goes into a message: either may hold the secret.
    with anyio.move_on_after(COMMAND_TIMEOUT_SECONDS):
        done = await anyio.run_process(
            command, check=False, stdin=subprocess.DEVNULL, cwd=os.path.expanduser("~")
        )
        output = done.stdout.decode(errors="replace").strip()
        if done.returncode or not output:
            raise ConfigError(f"The command in {source} gave no value (exit {done.returncode}).")
        return output
    raise ConfigError(f"The command in {source} took over {COMMAND_TIMEOUT_SECONDS} s.")
