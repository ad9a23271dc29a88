"""Recorded outputs of OKF Harness 0.8.1, replayed. We may add keys, and may word things our way."""

import json
import shutil
import tarfile

import pytest

from okfh_running import run

RECORDED_CASES = 52
# Wording and ranking are each implementation's own; only the type of these has to agree.
OURS = {
    *("message", "next", "guidance", "checklist", "basis", "reason", "nextStep", "matchReasons"),
    *("score", "scoreBreakdown", "matchedFields", "bodyHitCount"),
}
# Where a recording shows what docs/okfh-compatibility.md lists as a difference.
_SELECTION = (".data.budget.usedChars", ".data.evidence", ".data.candidates")
DIFFERENCES = {
    "evidence": _SELECTION,
    "evidence-compact": _SELECTION,
    "evidence-truncated": _SELECTION,
    "read-index": (".data.links[].exists", ".data.indexLinks[].exists", ".warnings.length"),
}
MISSING_KEY = object()


@pytest.fixture(scope="session")
def recordings(shared_data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("recorded")
    with tarfile.open(shared_data / "okfh-reference" / "workspace.tar.gz") as archive:
        archive.extractall(folder, filter="data")
    return folder / "workspace", (shared_data / "okfh-reference" / "cases.json").read_text("utf-8")


def disagreements(theirs, ours, path=""):
    if isinstance(theirs, dict) and isinstance(ours, dict):
        for key, value in theirs.items():
            if key not in ours:
                yield f"{path}.{key}", value, MISSING_KEY
            elif key not in OURS or (key != "score" and type(value) is not type(ours[key])):
                yield from disagreements(value, ours[key], f"{path}.{key}")
    elif isinstance(theirs, list) and isinstance(ours, list):
        if len(theirs) != len(ours):
            yield f"{path}.length", len(theirs), len(ours)
        if path.endswith((".results", ".evidence", ".candidates")) and "details" not in path:
            ranked = {item["conceptId"]: item for item in ours}
            for item in theirs:
                if match := ranked.get(item["conceptId"]):
                    match = match | {"item": item["item"]} if "item" in match else match
                    yield from disagreements(item, match, f"{path}[]")
                else:
                    yield f"{path}[]", item["conceptId"], "(absent)"
        else:
            for left, right in zip(theirs, ours, strict=False):
                yield from disagreements(left, right, f"{path}[]")
    elif theirs != ours or type(theirs) is not type(ours):
        yield path, theirs, ours


@pytest.mark.parametrize("number", range(RECORDED_CASES))
def test_a_recorded_case_gives_the_same_keys_values_and_exit_status(number, recordings, tmp_path):
    root = shutil.copytree(recordings[0], tmp_path / "workspace")
    cases = json.loads(recordings[1].replace("<WS>", root.as_posix()))
    assert len(cases) == RECORDED_CASES
    case = cases[number]
    for edit in case.get("setup", []):
        path = root / edit["path"]
        if edit["op"] == "delete":
            path.unlink()
        else:
            with path.open("ab" if edit["op"] == "append" else "wb") as file:
                file.write(edit["text"].encode())

    result = run(*case["argv"])

    assert (result.status, result.stream) == (case["exit"], case["stream"])
    assert set(result.envelope) == set(case["envelope"])
    allowed = DIFFERENCES.get(case["name"], ())
    assert [
        (path, theirs, ours)
        for path, theirs, ours in disagreements(case["envelope"], result.envelope)
        if ours is MISSING_KEY or not path.startswith(allowed)
    ] == []
