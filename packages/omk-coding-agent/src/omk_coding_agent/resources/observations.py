"""The journal of what the governor saw, and the report over it. No record holds a measurement of
the host or a command's text."""

import os
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

from omk_agent_core.records import JsonObject
from omk_coding_agent.journal import Chain, Journal, read_chain
from omk_coding_agent.resources.admission import ACTIONS, PRESSURES
from omk_coding_agent.settings.places import Places
from omk_coding_agent.storage import StorageError

MAX_JOURNALS = 500
MAX_LINES = 10_000
_MINIMUM_SAMPLE = 30


class Observations:
    """One file for all the prompts of a run. A failed write silences it."""

    def __init__(self, places: Places) -> None:
        self.prompt_run_id: str | None = None
        """Nothing is recorded outside a prompt."""
        self._places = places
        self._journal: Journal | None = None
        self._lines = 0
        self._silenced = False

    def record(self, kind: str, **facts: str | int | bool) -> None:
        if self._silenced or self.prompt_run_id is None:
            return
        at = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
        fields = {"schemaVersion": 1, "kind": f"{kind}_v1", "at": at, "facts": facts}
        try:
            if self._journal is None or self._lines % MAX_LINES == 0:
                self._journal = self._begin_file()
            self._journal.append(fields | {"promptRunId": self.prompt_run_id})
            self._lines += 1
        except (OSError, StorageError):
            self._silenced = True

    def close(self) -> None:
        if self._journal:
            self._journal.close()

    def _begin_file(self) -> Journal:
        self.close()
        for old in _journals(self._places)[MAX_JOURNALS - 1 :]:
            old.unlink(missing_ok=True)
        return Journal(_folder(self._places) / f"{time.time_ns()}-{os.getpid()}.jsonl", Chain())


def report(places: Places) -> JsonObject:
    """Counts only. It is evidence for a person who chooses the mode, and changes nothing."""
    journals = _journals(places)
    admissions: list[JsonObject] = []
    readable = 0
    for path in journals[:MAX_JOURNALS]:
        with suppress(StorageError):
            records = read_chain(path).records
            admissions += [r["facts"] for r in records if r.get("kind") == "resource_admission_v1"]
            readable += 1
    scanned = min(len(journals), MAX_JOURNALS)
    reasons = [each["reasons"] for each in admissions if isinstance(each.get("reasons"), str)]
    pressures, actions = (Counter(a.get(key) for a in admissions) for key in ("pressure", "action"))
    return {
        "schemaVersion": 1,
        "journalsScanned": scanned,
        "admissionRecords": len(admissions),
        "reasonRecords": len(reasons),
        "reasonCoverageComplete": len(reasons) == len(admissions),
        "pressure": {name: pressures[name] for name in PRESSURES},
        "actions": {name: actions[name] for name in ACTIONS},
        "wouldHaveThrottled": len(admissions) - actions["allow"],
        "probePartial": sum("resource.probe.partial" in each for each in reasons),
        "probeTimeout": sum("resource.probe.timeout" in each for each in reasons),
        "diagnostics": scanned - readable,
        "truncated": len(journals) > scanned,
        "minimumSampleSize": _MINIMUM_SAMPLE,
        "minimumSampleMet": len(reasons) >= _MINIMUM_SAMPLE,
        "humanReviewRequired": True,
    }


def _folder(places: Places) -> Path:
    return places.state_dir / "resources"


def _journals(places: Places) -> list[Path]:
    """Newest first."""
    return sorted(_folder(places).glob("*.jsonl"), reverse=True)
