"""Running a command under the version of okfh that a workspace pins.

No version is ever fetched by name from a package index: okfh is on none, so whatever answered to
its name there would be a stranger's code.
"""

import contextlib
import os
import sys
from pathlib import Path

import click

from okf_harness_cli.commands.base import json_option, workspace_option
from okf_harness_cli.envelope import Envelope
from okf_harness_core.config import find_root, load_config
from okf_harness_core.errors import OkfError
from okf_harness_core.version import VERSION, compare_versions

SOURCE_VARIABLE = "OKFH_PACKAGE_SOURCE"
# Older pins name releases of the TypeScript implementation, whose workspaces run here as they are.
FIRST_RELEASE = "0.9.0"


@click.command(context_settings={"allow_interspersed_args": False})
@json_option
@workspace_option
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def launch(as_json: bool, workspace: str | None, arguments: tuple[str, ...]) -> int:
    """Run okfh ARGUMENTS under the version a workspace pins."""
    start = Path(os.path.abspath(workspace or "."))
    root = find_root(start)
    command = list(arguments)
    if as_json and command and "--json" not in command:
        command.insert(1, "--json")
    envelope = Envelope("launch", as_json or "--json" in command, root)
    try:
        if root is None:
            message = f"There is no workspace at {start} or above it."
            raise OkfError("WORKSPACE_NOT_FOUND", message, {"startDir": start})
        return _run(root, _pin(root), command)
    except OkfError as error:
        return envelope.fail(error, {"outcome": error.code, **(error.details or {})})


def _pin(root: Path) -> str:
    if pin := load_config(root).runtime_version:
        return pin
    adopt = ["-P", "-m", "okf_harness_cli", "adopt-runtime", "--workspace", str(root), "--json"]
    raise OkfError(
        "RUNTIME_PIN_MISSING",
        "The workspace does not pin a version of okfh.",
        {"adoptCommand": {"command": sys.executable, "args": adopt}},
        "Run okfh adopt-runtime in the workspace, then try again.",
    )


def _run(root: Path, pin: str, command: list[str]) -> int:
    from okf_harness_cli import main

    source = os.environ.get(SOURCE_VARIABLE)
    age = compare_versions(pin, VERSION)
    if source and age != 0 and compare_versions(pin, FIRST_RELEASE) != -1:
        return _run_through_uvx(root, _requirements(root, source, pin), command)
    if age == 1:
        raise OkfError(
            "RUNTIME_PIN_UNAVAILABLE",
            f"The workspace pins okfh {pin}, and this is {VERSION}.",
            {"pinnedVersion": pin, "runningVersion": VERSION},
            f"Upgrade okfh, or set {SOURCE_VARIABLE} to where its releases are kept.",
        )
    with contextlib.chdir(root):
        return main(command)


def _requirements(root: Path, source: str, pin: str) -> list[str]:
    """Both of our distributions by address, the command's first."""
    names = ("okf-harness-cli", "okf-harness-core")
    if source.startswith("git+"):
        return [f"{name} @ {source}@v{pin}#subdirectory=packages/{name}" for name in names]
    folder = Path(source).expanduser()
    if not folder.is_absolute() or folder.resolve().is_relative_to(root.resolve()):
        raise OkfError(
            "RUNTIME_SOURCE_INVALID",
            f"{SOURCE_VARIABLE} must be a git+ URL, or the absolute path of a folder of wheels "
            "outside the workspace.",
        )
    return [str(folder / f"{name.replace('-', '_')}-{pin}-py3-none-any.whl") for name in names]


def _run_through_uvx(root: Path, requirements: list[str], command: list[str]) -> int:
    import subprocess

    prefix = ["uvx", "--quiet", "--from", requirements[0], "--with", requirements[1], "okfh"]
    try:
        # A first run tells a failure to install apart from a failure of the command itself.
        trial = subprocess.run([*prefix, "--version"], capture_output=True, cwd=Path.home())
        if trial.returncode == 0:
            return subprocess.run([*prefix, *command], cwd=root).returncode
        cause = " ".join(trial.stderr.decode(errors="replace").split())
    except OSError as error:
        cause = f"uvx could not be started: {error.strerror}"
    raise OkfError(
        "RUNTIME_EXECUTION_FAILED",
        f"The pinned version of okfh could not be run. {cause}",
        {
            "attemptedInvocation": {"command": "uvx", "args": [*prefix[1:], *command]},
            "cause": cause,
        },
        f"See that uv is installed and that {SOURCE_VARIABLE} holds the pinned version.",
    )


COMMANDS = (launch,)
