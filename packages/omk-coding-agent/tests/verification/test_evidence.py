"""The stored records of a run."""

import json
import shutil

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from omk_coding_agent import journal
from omk_coding_agent.cli.evidence import command
from omk_coding_agent.settings.places import Places
from omk_coding_agent.verification import ledger
from omk_coding_agent.verification.audit import Auditor
from omk_protocol import parse_evaluation_result, parse_observations, parse_task_spec
from verified_project import requiring


def stored_run(places):
    made = ledger.Ledger(places)
    for result in ("pass", "fail"):
        made.append("verdict", verdict=result)
    return made.run_id, places.state_dir / "evidence" / f"{made.run_id}.jsonl"


@pytest.fixture
def places(rig):
    return Places.find(rig.project, rig.agent_dir)


def test_any_edit_of_a_stored_record_is_detected(places):
    run_id, path = stored_run(places)
    original = path.read_bytes()
    assert len(ledger.read_records(places, run_id)) == 2
    offsets = st.integers(0, len(original))

    @given(offsets, offsets, st.binary(max_size=3) | st.sampled_from([b"\n", b"\r", b" "]))
    def edit(start, length, inserted):
        edited = original[:start] + inserted + original[start + length :]
        path.write_bytes(edited)
        if edited != original:
            with pytest.raises(ledger.EditedError):
                ledger.read_records(places, run_id)

    edit()


@pytest.mark.parametrize("how", ["cut", "hashed again", "unsealed", "removed", "replaced"])
def test_an_edit_that_leaves_a_sound_chain_is_detected(places, how):
    _, other = stored_run(places)
    run_id, path = stored_run(places)
    if how == "cut":
        path.write_bytes(path.read_bytes().splitlines(keepends=True)[0])
    elif how == "replaced":
        for suffix in (".jsonl", ".seal"):
            shutil.copy(other.with_suffix(suffix), path.with_suffix(suffix))
    else:
        (path.with_suffix(".seal") if how == "unsealed" else path).unlink()
    if how == "hashed again":
        forged = journal.Journal(path, journal.Chain())
        forged.append({"type": "verdict", "verdict": "pass"})
        forged.close()
    assert run_id in ledger.run_ids(places)
    with pytest.raises(ledger.EditedError):
        ledger.read_records(places, run_id)


def test_a_copy_of_the_agent_folder_still_verifies(rig, places):
    run_id, _ = stored_run(places)
    copy = shutil.copytree(rig.agent_dir, rig.home / "copy")
    assert len(ledger.read_records(Places.find(rig.project, copy), run_id)) == 2


def test_only_the_newest_runs_are_kept(places, monkeypatch):
    monkeypatch.setattr(ledger, "MAX_RUNS", 2)
    made = [stored_run(places)[0] for _ in range(3)]
    assert ledger.run_ids(places) == [made[2], made[1]]


def test_the_command_tells_an_edited_record_from_a_missing_one(rig, places, monkeypatch):
    monkeypatch.chdir(rig.project)
    assert "no verified run" in str(CliRunner().invoke(command).exception)
    _, path = stored_run(places)
    path.write_bytes(path.read_bytes().replace(b"fail", b"pass"))
    shown = CliRunner().invoke(command, ["--json"])
    assert (shown.exit_code, json.loads(shown.output)["status"]) == (1, "record-edited")
    assert "record-edited" in CliRunner().invoke(command, ["--list"]).output


@pytest.mark.anyio
async def test_a_record_holds_protocol_records_and_no_output_or_credential(
    rig, places, monkeypatch
):
    secret = "hunter2-hunter2-hunter2"
    monkeypatch.setenv("SERVICE_TOKEN", secret)
    settings = requiring(f"echo $((6000 + 7))printed; test {secret} = other")
    async with rig.open(["Done."], settings=settings) as omk:
        assert secret not in (await omk.prompt(f"use {secret}")).error
    (run_id,) = ledger.run_ids(places)
    audit = await Auditor(places).audit(run_id)
    assert (audit.status, audit.exit_code) == ("current", 3)
    assert parse_task_spec(audit.task_spec).claims[0].claim_id == "check-1"
    assert parse_observations(audit.observations)[0].facts["exitCode"] == 1
    assert parse_evaluation_result(audit.verdict.evaluation).semantic_verdict == "fail"
    stored = (places.state_dir / "evidence" / f"{run_id}.jsonl").read_text()
    assert secret not in stored
    assert "6007printed" not in stored
