"""The report as data. It is built from a list of what may be shown, so nothing else can leak."""

import platform
import re
from collections.abc import Sequence
from datetime import datetime
from typing import Any

import omk_protocol as protocol
from omk_agent_core.records import JsonObject, to_wire
from omk_coding_agent import __version__
from omk_coding_agent.comparison.manifest import Configuration, Manifest
from omk_coding_agent.comparison.statistics import analyse, finding
from omk_coding_agent.comparison.trials import Pair, Trial

WITHHELD = "(withheld)"
_PUBLIC_TEXT = ("provider", "model", "thinking", "toolScheduler", "tools", "excludeTools")
_PRIVATE_SECTIONS = ("mcpServers", "permissions")


def build_report(
    manifest: Manifest, pairs: Sequence[Pair], started: datetime, manifest_sha256: str
) -> JsonObject:
    baseline, candidate = manifest.configurations
    outcomes = [
        (pair.trials[baseline].outcome == "pass", pair.trials[candidate].outcome == "pass")
        for pair in pairs
    ]
    analysis = analyse(outcomes, manifest.confidence)
    unequal = sorted({condition for pair in pairs for condition in pair.unequal})
    conclusion: str = finding(analysis, manifest.confidence, manifest.minimum_effect)
    if unequal or len(pairs) < len(manifest.tasks):
        conclusion = "non-comparative" if unequal else "incomplete"
    return {
        "schemaVersion": "omk.comparison.v1",
        "name": manifest.name,
        "date": protocol.timestamp(started),
        "conclusion": conclusion,
        "unequalConditions": unequal,
        "analysis": to_wire(analysis),
        "plan": {
            "tasks": len(manifest.tasks),
            "cohort": "every task of the manifest, once on each side, however its run ended",
            "test": "McNemar's exact test, two-sided",
            "interval": "Newcombe's score interval for paired proportions",
            "confidence": manifest.confidence,
            "minimumEffect": manifest.minimum_effect,
            "seed": manifest.seed,
            "stopPolicy": "no rerun, and no stop but for an outage; each run has a timeout",
            "timeoutSeconds": manifest.timeout_seconds,
        },
        "command": f"omk compare MANIFEST --seed {manifest.seed}",
        "manifestSha256": manifest_sha256,
        "versions": {
            "omk": __version__,
            "python": platform.python_version(),
            "system": f"{platform.system()} {platform.machine()}",
        },
        "baseline": baseline,
        "candidate": candidate,
        "configurations": {name: _public(each) for name, each in manifest.configurations.items()},
        "pairs": [
            {
                "task": pair.task.id,
                "revision": pair.revision,
                "order": list(pair.trials),
                "runs": {name: _figures(trial) for name, trial in pair.trials.items()},
            }
            for pair in pairs
        ],
    }


def _figures(trial: Trial) -> JsonObject:
    return to_wire(trial) | {"models": [_without_folders(model) for model in trial.models]}


def _public(configuration: Configuration) -> Any:
    """Switches and numbers. Text could be a prompt, a path or a key, unless it is known not to."""

    def shown(key: str, value: Any) -> Any:
        if key in _PRIVATE_SECTIONS:
            return WITHHELD
        if isinstance(value, dict):
            return {k: shown(k, v) for k, v in value.items() if re.fullmatch(r"[\w*-]{1,64}", k)}
        if isinstance(value, list | tuple):
            return [shown(key, item) for item in value]
        if isinstance(value, str):
            return _without_folders(value) if key in _PUBLIC_TEXT else WITHHELD
        return value

    return shown("", to_wire(configuration))


def _without_folders(model: str) -> str:
    """A local server may name a model by the path of its file."""
    return re.sub(r"(^|(?<=/))[/~].*/", "", model)
