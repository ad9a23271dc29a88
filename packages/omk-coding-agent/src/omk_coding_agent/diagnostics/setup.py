"""Whether a run in this folder would have all that it needs."""

import os
import platform
import shutil
from collections.abc import Iterator
from pathlib import Path

from omk_coding_agent import __version__
from omk_coding_agent.diagnostics.checks import Check
from omk_coding_agent.runner.model_choice import first_choice
from omk_coding_agent.runner.runtime import Runtime
from omk_coding_agent.runner.services import Services
from omk_coding_agent.sessions.context import Context
from omk_coding_agent.settings.files import ConfigError
from omk_coding_agent.settings.models import reference
from omk_coding_agent.settings.trust import ProjectTrust

_LOW_DISK_MIB = 256


def check_setup(runtime: Runtime) -> Iterator[Check]:
    services = runtime.services
    machine = f"Python {platform.python_version()}, {platform.system()} {platform.machine()}"
    yield Check("version", "pass", f"omk {__version__}, {machine}")
    yield _storage(services.places.agent_dir)
    yield _model(services)
    auth_file = services.places.agent_dir / "auth.json"
    if auth_file.exists() and auth_file.stat().st_mode & 0o077:
        yield Check("keys", "warn", f"Other users can read {auth_file}: chmod 600 it.")
    yield _sandbox(services)
    if git := shutil.which("git"):
        yield Check("git", "pass", git)
    else:
        yield Check("git", "warn", "Not found: undo and verification need it.")
    if ProjectTrust(services.places).resources():
        state = "are loaded" if services.trusted else "are ignored"
        yield Check("trust", "pass", f"This folder's settings and resources {state}.")
    yield Check("tools", "pass", ", ".join(tool.name for tool in runtime.tools.active))


def _storage(agent_dir: Path) -> Check:
    existing = next(folder for folder in (agent_dir, *agent_dir.parents) if folder.exists())
    if not os.access(existing, os.W_OK):
        return Check("storage", "fail", f"{existing} is not writable: no session can be saved.")
    free_mib = shutil.disk_usage(existing).free // 2**20
    message = f"{agent_dir} ({free_mib:,} MiB free)"
    return Check("storage", "warn" if free_mib < _LOW_DISK_MIB else "pass", message)


def _model(services: Services) -> Check:
    try:
        model, _ = first_choice(services, Context([], None, None))
    except ConfigError as error:
        return Check("model", "fail", str(error))
    source = services.models.keys.source(model.provider)
    return Check(
        "model", "pass", f"{reference(model)}, " + (f"key from {source}" if source else "no key")
    )


def _sandbox(services: Services) -> Check:
    state = services.shell.describe()
    if state.mode == "enforce" and not state.missing:
        return Check("sandbox", "pass", state.summary)
    reasons = [f"{backend}: {why}" for backend, why in state.unavailable.items()]
    return Check("sandbox", "warn", "\n".join([state.summary, *state.missing, *reasons]))
