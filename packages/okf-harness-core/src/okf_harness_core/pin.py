"""The runtime pin: which version of okfh a workspace expects."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Literal

import msgspec

from okf_harness_core.config import CONFIG_FILE, Config, ConfigError, parse_config
from okf_harness_core.errors import OkfError
from okf_harness_core.files import inside, write_atomic
from okf_harness_core.records import Record
from okf_harness_core.version import VERSION, compare_versions


class Runtime(Record, frozen=True):
    version: str


class Pin(Record, frozen=True):
    runtime: Runtime
    state: Literal["recorded", "would-record", "already-pinned"]
    dry_run: bool
    previous: str | None = None
    """The pin that an upgrade replaces."""


def adopt_runtime(config: Config, upgrade: bool, dry_run: bool) -> Pin:
    """Pin this version if there is no pin or, with `upgrade`, an older one."""
    previous = config.runtime_version
    if previous and not (upgrade and compare_versions(previous) == -1):
        return Pin(Runtime(previous), "already-pinned", dry_run)
    path = inside(config.root, CONFIG_FILE)
    wanted = msgspec.structs.replace(config, runtime_version=VERSION)
    # Editing the text keeps comments and layout; parsing it again proves that the edit was right.
    for text in _edits(path.read_bytes().decode(), previous):
        with suppress(ConfigError):
            if parse_config(config.root, text.removeprefix("\ufeff")) == wanted:
                if not dry_run:
                    write_atomic(path, text.encode())
                state: Literal["recorded", "would-record"] = (
                    "would-record" if dry_run else "recorded"
                )
                return Pin(Runtime(VERSION), state, dry_run, previous)
    raise OkfError(
        "CONFIG_INVALID",
        f"The pin cannot be written into {CONFIG_FILE} without changing its layout.",
        hint=f"Set runtime.version to {VERSION} by hand.",
    )


def _edits(text: str, previous: str | None) -> Iterator[str]:
    if previous:
        for old in re.finditer(re.escape(previous), text):
            yield text[: old.start()] + VERSION + text[old.end() :]
        return
    newline = "\r\n" if "\r\n" in text else "\n"
    for key in re.finditer(r"""^([ ]*)["']?okf["']?[ ]*:""", text, re.MULTILINE):
        block = f"{key[1]}runtime:{newline}{key[1]}  version: {VERSION}{newline}"
        yield text[: key.start()] + block + text[key.start() :]
    yield f"{text}{newline}runtime:{newline}  version: {VERSION}{newline}"
    yield text.replace("{", f'{{"runtime": {{"version": "{VERSION}"}}, ', 1)
