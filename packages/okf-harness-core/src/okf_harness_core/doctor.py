"""Finding out why okfh or its guidance does not work on this machine."""

import os
import platform
import shutil
import sqlite3
import sys
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Literal, TypeAlias

from okf_harness_core.config import ConfigError, is_workspace, load_config
from okf_harness_core.errors import OkfError
from okf_harness_core.guidance.bootstrap import HostSkill
from okf_harness_core.guidance.clients import CLIENTS, Client, adapter_clients
from okf_harness_core.guidance.install import install_guidance
from okf_harness_core.records import Notice, Record, Reply
from okf_harness_core.sources.marker import marker_path
from okf_harness_core.status import status
from okf_harness_core.version import VERSION, compare_versions

Outcome: TypeAlias = Literal["pass", "warn", "fail", "skip"]
_OUTCOMES: tuple[Outcome, ...] = ("pass", "warn", "fail", "skip")


class Probe(Record, frozen=True):
    id: str
    label: str
    status: Outcome
    message: str
    details: dict[str, object] | None = None


class ProbeGroup(Record, frozen=True):
    id: str
    label: str
    ok: bool
    checks: list[Probe]
    summary: dict[Outcome, int]


class Diagnosis(Record, frozen=True):
    checks: list[Probe]
    groups: dict[str, ProbeGroup]
    summary: dict[Outcome, int]


def diagnose(root: Path | None = None, *, dev: bool = False) -> Reply[Diagnosis]:
    """Examine the runtime, each client's guidance and, if there is one, the workspace at `root`."""
    hosts = [_host_skill(f"global-bootstrap-{name}", CLIENTS[name]) for name in ("codex", "claude")]
    groups = [
        _group("runtime", "Runtime", list(_runtime(dev))),
        _group("nativeIntegrations", "Agent clients", list(_clients())),
        _group("legacyBootstrapFallback", "Host skills", hosts),
        _group("workspace", "Workspace", list(_workspace(root))),
    ]
    probes = [probe for group in groups for probe in group.checks]
    warnings = [
        Notice(probe.id.upper().replace("-", "_"), f"{probe.label}: {probe.message}")
        for probe in probes
        if probe.status == "warn"
    ]
    return Reply(Diagnosis(probes, {g.id: g for g in groups}, _summary(probes)), warnings)


def _group(name: str, label: str, probes: list[Probe]) -> ProbeGroup:
    summary = _summary(probes)
    return ProbeGroup(name, label, not summary["fail"], probes, summary)


def _summary(probes: list[Probe]) -> dict[Outcome, int]:
    return {outcome: sum(probe.status == outcome for probe in probes) for outcome in _OUTCOMES}


def _runtime(dev: bool) -> Iterator[Probe]:
    details: dict[str, object] = {"argv0": sys.argv[0], "pid": os.getpid(), "version": VERSION}
    yield Probe("runtime-okfh", "okfh", "pass", f"Version {VERSION} is running.", details)
    yield _shadowing()
    yield Probe("runtime-platform", "Platform", "pass", f"{platform.system()}.")
    yield Probe("runtime-node", "Node.js", "skip", "Not needed.")
    versions = f"Python {platform.python_version()} with SQLite {sqlite3.sqlite_version}"
    try:
        with closing(sqlite3.connect(":memory:")) as database:
            database.execute("CREATE VIRTUAL TABLE probe USING fts5(text)")
        yield Probe("runtime-python", "Python", "pass", f"{versions}.")
    except sqlite3.OperationalError:
        message = f"{versions}, which lacks FTS5. Install okfh under another build of Python."
        yield Probe("runtime-python", "Python", "fail", message)
    yield _program("runtime-recovery", "Git", "git", "fail", "Install it for init and checkpoints.")
    if dev:
        yield Probe("runtime-pnpm", "pnpm", "skip", "Not needed.")
        yield _program("runtime-uv", "uv", "uv", "fail", "Install it to work on okfh itself.")


def _program(name: str, label: str, command: str, if_absent: Outcome, advice: str = "") -> Probe:
    if path := shutil.which(command):
        return Probe(name, label, "pass", f"Found at {path}.", {"command": command})
    message = f"There is no {command} on PATH. {advice}".strip()
    return Probe(name, label, if_absent, message, {"command": command})


def _shadowing() -> Probe:
    """An agent types `okfh`, so the first one on PATH had better be this one."""
    name, label = "runtime-shadowing-global", "okfh on PATH"
    first = shutil.which("okfh")
    if first is None:
        return Probe(name, label, "warn", "There is no okfh on PATH, so agents cannot run it.")
    ours = {Path(sys.executable).parent.resolve(), Path(sys.argv[0]).resolve().parent}
    if Path(first).resolve().parent in ours:
        return Probe(name, label, "pass", f"It is this one, at {first}.", {"installs": []})
    message = f"Agents would run another okfh, at {first}. Remove it, or reorder PATH."
    return Probe(name, label, "warn", message, {"installs": [first]})


def _clients() -> Iterator[Probe]:
    for client in CLIENTS.values():
        yield _program(f"native-host-cli-{client.name}", client.label, client.name, "skip")
        name = f"native-integration-{client.name}"
        if client.portable:
            yield _host_skill(name, client)
        else:
            yield Probe(name, f"{client.label} plugin", "skip", "The host skill takes its place.")


def _host_skill(name: str, client: Client) -> Probe:
    label = f"{client.label} host skill"
    try:
        found = HostSkill(client.name).status()
    except OSError as error:
        return Probe(name, label, "warn", f"It cannot be read: {error}.")
    details: dict[str, object] = {
        "agent": client.name,
        "detected": found.detection.detected,
        "state": found.state,
        "targetDirectory": found.target_directory,
        "skillPath": found.skill_path,
        "next": found.next,
    }
    if found.state == "installed":
        return Probe(name, label, "pass", f"Installed at {found.skill_directory}.", details)
    if not found.detection.detected:
        return Probe(name, label, "skip", f"{client.label} was not found.", details)
    return Probe(name, label, "warn", f"Its state is {found.state}. {found.next[0]}", details)


def _workspace(root: Path | None) -> Iterator[Probe]:
    if root is None:
        message = "No workspace is at or above this folder. Name one with --workspace."
        yield Probe("workspace-resolution", "Workspace", "warn", message)
    if root is None or not is_workspace(root):
        outcome: Outcome = "fail" if root else "skip"
        yield Probe("workspace-status", "Status", outcome, "There is no workspace.")
        for name in ("runtime-pin", "adapter-claude", "adapter-codex"):
            label = name.replace("-", " ").capitalize()
            yield Probe(f"workspace-{name}", label, "skip", "There is no workspace.")
        return
    yield _state(root)
    yield from _configured(root)
    for client in adapter_clients("all"):
        yield _adapter(root, client)


def _state(root: Path) -> Probe:
    state = status(root, progress=None)
    verdict = state.check.status
    details: dict[str, object] = {
        "workspace": root,
        "name": state.name,
        "wikiFiles": state.wiki_files,
        "concepts": state.concepts,
        "lintOk": verdict == "ready",
    }
    if verdict == "ready":
        return Probe("workspace-status", "Status", "pass", f"{state.name} is ready.", details)
    message = f"The workspace's status is {verdict}; okfh check says why."
    return Probe("workspace-status", "Status", "warn", message, details)


def _configured(root: Path) -> Iterator[Probe]:
    name, label = "workspace-runtime-pin", "Runtime pin"
    try:
        config = load_config(root)
    except ConfigError as error:
        yield Probe(name, label, "fail", error.message)
        return
    pin = config.runtime_version
    details: dict[str, object] = {"workspace": root, "pinnedVersion": pin}
    if pin is None:
        yield Probe(name, label, "warn", "There is no pin. Run okfh adopt-runtime.", details)
    elif compare_versions(pin) == 1:
        yield Probe(name, label, "warn", f"The pin, {pin}, is newer than this okfh.", details)
    else:
        yield Probe(name, label, "pass", f"Pinned to {pin}.", details)
    if os.path.lexists(lock := marker_path(config)):
        message = f"{lock} is there. If its registration died, the next write clears it."
        yield Probe("workspace-lock", "Registration lock", "warn", message)


def _adapter(root: Path, client: Client) -> Probe:
    name, label = f"workspace-adapter-{client.name}", f"{client.label} guidance"
    try:
        plan = install_guidance(root, client.name, force=False, dry_run=True)
    except (OkfError, OSError) as error:
        return Probe(name, label, "warn", str(error))
    details: dict[str, object] = {
        "rootGuidance": client.root_file,
        "skillRoot": client.skills_folder,
    }
    if not plan.planned_files and not plan.conflicts:
        return Probe(name, label, "pass", "Installed and current.", details)
    repair = f"okfh agent install {client.name}"
    missing = [path for path in plan.planned_files if not (root / path).exists()]
    message = f"It is {'not installed' if missing else 'not current'}. Run {repair}"
    return Probe(
        name, label, "warn", message, details | {"missingFiles": missing, "repairCommand": repair}
    )
