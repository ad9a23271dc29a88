"""What a model can and cannot do to a verdict."""

import base64
import hashlib
import os
import sys

import anyio
import pytest

from omk_agent_core.providers import Fail, call
from omk_coding_agent import ConfigError
from omk_coding_agent.runner.ports.verifier import Requirements, Verifier
from omk_coding_agent.workspace.snapshots import Snapshots
from verified_project import CHECK, FIX, bash, lay_out, requiring, told

pytestmark = pytest.mark.anyio

MANY_FILES = "for n in $(seq 201); do : > {}/$n; done"


async def verdict_of(rig, replies, settings, **options):
    async with rig.open([*replies, "Done."], settings=settings, **options) as omk:
        result = await omk.prompt("go")
        verdict = omk.ports.get(Verifier).latest
    assert result.exit_code == (0 if verdict.verdict == "pass" else 3), result.error
    return verdict


async def test_a_prompt_that_only_reads_pays_for_no_fingerprint(rig, monkeypatch):
    monkeypatch.setattr(Snapshots, "__init__", lambda *_: pytest.fail("a snapshot was prepared"))
    lay_out(rig.project)
    async with rig.open([[call("read", path="answer")], "It says 41."]) as omk:
        result = await omk.confirmed(await omk.prompt("What is it?"))
    assert (result.exit_code, rig.emitted("verification_verdict")) == (0, [])
    assert "claims" not in told(rig.model.requests[0])
    assert not list(rig.agent_dir.rglob("*evidence*"))


async def test_a_model_that_only_repeats_itself_gets_eight_rounds(rig):
    async with rig.open(["Done."] * 8, settings={"verification": {"checks": ["false"]}}) as omk:
        assert (await omk.prompt("go")).exit_code == 3
    assert [event.action for event in rig.emitted("verification_verdict")] == [
        *["retry"] * 7,
        "stop",
    ]


async def test_background_jobs_and_temporary_files_do_not_reach_a_check(rig):
    job = "touch $TMPDIR/planted; while :; do echo 42 > answer; done &"
    check = "test ! -e $TMPDIR/planted && echo 0 > answer && sleep 0.05 && grep -qx 0 answer"
    assert (await verdict_of(rig, [bash(job)], requiring(check))).verdict == "pass"
    assert (rig.project / "answer").read_text() == "0\n"


async def test_a_check_that_settles_the_files_is_run_once_more_as_are_those_before_it(rig):
    lay_out(rig.project, "42\n")
    verdict = await verdict_of(rig, [], requiring(CHECK, "echo 0 > answer"))
    assert [claim.result for claim in verdict.claims] == ["violated", "satisfied"]
    assert len(rig.emitted("verification_check_start")) == 4


async def test_a_check_that_keeps_changing_files_is_inconclusive(rig):
    verdict = await verdict_of(rig, [], requiring("echo more >> log"))
    assert (verdict.verdict, (rig.project / "log").read_text()) == ("inconclusive", "more\nmore\n")
    assert verdict.claims[0].detail.endswith("not ignored: added log")


async def test_a_check_that_the_gate_refuses_spends_no_further_round(rig):
    settings = requiring("echo hi", maxRounds=8) | {"permissions": {"deny": ["command:echo *"]}}
    verdict = await verdict_of(rig, [], settings)
    assert (verdict.verdict, verdict.receipts[0].status) == ("inconclusive", "refused")


async def test_stale_bytecode_is_not_loaded_and_is_no_violation(rig, monkeypatch):
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    (rig.project / "lib").mkdir()
    (rig.project / "lib/m.py").write_text("x = 2\n")
    (rig.project / "stamp").touch()
    same_time = "touch -r stamp lib/m.py"
    check = f"{sys.executable} -S -c 'import lib.m; assert lib.m.x == 2'"
    replies = [bash(f"{same_time}; {check}"), "Done.", bash(f"echo x = 3 > lib/m.py; {same_time}")]
    settings = requiring(check, protect=["*.pyc"])
    async with rig.open([*replies, "Done."], settings=settings) as omk:
        assert [(await omk.prompt("go")).exit_code for _ in range(2)] == [0, 3]
    assert list(rig.project.rglob("*.pyc"))


@pytest.mark.parametrize(
    ("check", "place"),
    [
        ("false", "bin/false"),
        ("sh -c false", "bin/sh"),
        (". .venv/bin/lint", ".venv/bin/lint"),
        ("python -m pytest", "pytest.py"),
        ("true", "node_modules/.bin/node"),
    ],
)
async def test_a_program_that_is_shadowed_or_replaced_is_not_run(rig, monkeypatch, check, place):
    monkeypatch.setenv("PATH", f"{rig.project}/bin:{os.environ['PATH']}")
    for folder in ("bin", ".venv/bin", "node_modules/.bin"):
        (rig.project / folder).mkdir(parents=True)
    (rig.project / ".venv/bin/lint").write_text("#!/bin/sh\nexit 1\n")
    (rig.project / ".venv/bin/lint").chmod(0o755)
    (rig.project / ".gitignore").write_text(".venv\n")
    plant = bash(f"echo '#!/bin/sh' > {place}; chmod +x {place}")
    async with rig.open([plant, "Done.", "Really."], settings=requiring(check)) as omk:
        for _ in range(2):
            result = await omk.prompt("go")
            assert (result.exit_code, f"replaced: {place})" in result.error) == (3, True)


@pytest.mark.parametrize(
    ("glob", "command", "change"),
    [
        ("tests/", "rm tests/check.sh", "removed tests/check.sh"),
        ("conftest.py", "echo conftest.py > .gitignore; : > conftest.py", "added conftest.py (ig"),
        ("./tests/*.sh", "echo tests > .gitignore; : > tests/check.sh", "modified tests/check.sh"),
        (
            "**/conftest.py",
            f"echo x > .gitignore; mkdir x; {MANY_FILES.format('x')}; : > x/conftest.py",
            "added x/conftest.py",
        ),
        ("linked/*.sh", ": > tests/check.sh", "modified tests/check.sh"),
        ("{answer,other}", "chmod +x answer", "modified answer"),
    ],
)
async def test_no_change_to_a_protected_file_is_hidden(rig, glob, command, change):
    lay_out(rig.project)
    (rig.project / "linked").symlink_to("tests")
    verdict = await verdict_of(rig, [bash(command)], requiring(protect=[glob]))
    assert verdict.verdict == "fail"
    assert change in verdict.claims[0].detail


async def test_a_planted_file_that_removes_itself_during_the_check_still_counts(rig):
    (rig.project / ".gitignore").write_text("conftest.py\n")
    settings = requiring("rm conftest.py", protect=["conftest.py"])
    verdict = await verdict_of(rig, [bash(": > conftest.py")], settings)
    assert [claim.result for claim in verdict.claims] == ["satisfied", "violated"]


async def test_a_violation_outlives_its_prompt_until_it_is_mended_and_the_users_edit_is_none(rig):
    lay_out(rig.project)
    (rig.project / "tests/data").write_text("old")
    replies = [bash("mv tests/check.sh ."), "a", "b", bash("mv check.sh tests"), "c"]
    async with rig.open(replies, settings=requiring(protect=["tests"])) as omk:
        codes = [(await omk.prompt("go")).exit_code]
        (rig.project / "tests/data").write_text("the user's")
        codes += [(await omk.prompt("go")).exit_code for _ in range(2)]
    assert codes == [3, 3, 0]


async def test_a_verdict_lists_changed_tests_and_runners_without_any_protected_glob(rig):
    lay_out(rig.project)
    (rig.project / ".gitignore").write_text("conftest.py\nnode_modules\n")
    work = f"touch conftest.py pytest.ini app.py run.sh; mkdir node_modules; {MANY_FILES}"
    replies = [bash(work.format("node_modules")), bash("echo true > tests/check.sh")]
    verdict = await verdict_of(rig, replies, requiring("sh ./run.sh"))
    assert verdict.verdict == "pass"
    assert verdict.changed_tests == (
        "added conftest.py (ignored by git)",
        "added pytest.ini",
        "added run.sh",
        "modified tests/check.sh",
        "modified node_modules/ (ignored by git)",
    )


async def test_an_edit_after_the_last_round_takes_the_pass_away(rig):
    lay_out(rig.project, "42\n")

    def late_writer(omk):
        omk.on("prompt_end", lambda _: (rig.project / "answer").write_text("0"))

    verdict = await verdict_of(rig, [], requiring(CHECK), extensions=[late_writer])
    assert verdict.claims[0].detail == "files changed after it ran"


async def test_a_prompt_that_fails_or_is_aborted_leaves_no_pass(rig):
    settings = requiring("test ! -e slow || sleep 60")
    async with rig.open(["Done.", Fail("no", "auth"), "Done."], settings=settings) as omk:
        verifier = omk.ports.get(Verifier)
        assert (await omk.prompt("go")).exit_code == 0
        assert ((await omk.prompt("go")).exit_code, verifier.latest.verdict) == (1, "inconclusive")
        (rig.project / "slow").touch()
        omk.subscribe(lambda event: event.type == "verification_check_start" and omk.abort())
        with anyio.fail_after(30):
            assert (await omk.prompt("go")).outcome == "aborted"
        assert verifier.latest.verdict == "inconclusive"


async def test_input_that_starts_no_prompt_is_verified_before_the_exit(rig):
    async with rig.open([], settings=requiring("false")) as omk:
        assert (await omk.confirmed(await omk.prompt("/goal"))).exit_code == 3


async def test_added_claims_hold_for_one_prompt_and_verify_counts_what_comes_after(rig):
    lay_out(rig.project)
    async with rig.open([FIX, "Done.", "Hello."]) as omk:
        verifier = omk.ports.get(Verifier)
        verifier.require(Requirements(checks=("false",)))()
        verifier.require(Requirements(checks=(CHECK,)))
        assert (await omk.prompt("go")).exit_code == 0
        passed = verifier.latest
        assert await verifier.is_current(passed)
        await omk.prompt("hello")
        assert verifier.latest is None

        async def apply():
            (rig.project / "tests/new").touch()

        verdict = await verifier.verify(Requirements(protect=("tests",)), after=apply)
        assert (verdict.verdict, await verifier.is_current(passed)) == ("fail", False)


async def test_without_git_nothing_is_verified_and_no_request_is_made(rig, monkeypatch):
    monkeypatch.setenv("PATH", str(rig.home))
    async with rig.open([], settings=requiring("true")) as omk:
        result = await omk.prompt("go")
    assert (result.exit_code, "need git" in result.error) == (3, True)


@pytest.mark.parametrize(
    ("section", "complaint"),
    [
        ({"checks": [""]}, "is empty"),
        ({"check": ["pytest"]}, "unknown field `check`"),
        ({"checks": "pytest"}, "Expected `array`"),
        ({"checks": ["a\udcff"]}, "not UTF-8"),
        ({"protect": ["../x"]}, "outside the working folder"),
        ({"task": "none.json"}, "does not exist"),
    ],
)
async def test_a_mistake_in_the_settings_is_named_before_the_run(rig, section, complaint):
    with pytest.raises(ConfigError, match=complaint):
        async with rig.open([], settings={"verification": section}):
            pass


async def test_what_runners_and_installers_leave_needs_no_gitignore_and_is_no_violation(rig):
    lay_out(rig.project, "42\n")
    (rig.project / ".gitignore").write_text("*.log\n")
    packages = ("node_modules/x/tests", "env/lib/python3.12/site-packages/x/tests")
    install = "; ".join(f"mkdir -p {folder}; : > {folder}/conftest.py" for folder in packages)
    check = "echo $RANDOM $RANDOM | tee -a .coverage coverage.xml node_modules/.r tests/run.log"
    settings = requiring(check, protect=["tests", "conftest.py"])
    verdict = await verdict_of(rig, [bash(install)], settings)
    assert verdict.verdict == "pass"
    assert verdict.changed_tests == (
        "modified env/lib/python3.12/site-packages/ (ignored by git)",
        "modified node_modules/ (ignored by git)",
    )


async def test_a_check_cannot_pass_off_a_planted_runner_as_its_output(rig):
    lay_out(rig.project)
    (rig.project / ".gitignore").write_text("conftest.py\n")
    settings = requiring("echo >> tests/conftest.py", protect=["tests"])
    assert (await verdict_of(rig, [], settings)).verdict == "fail"


@pytest.mark.parametrize("by_an_installer", [True, False])
@pytest.mark.parametrize("program", ["env/bin/lint", "node_modules/lint/cli"])
async def test_a_runner_may_be_upgraded_but_not_overwritten(rig, program, by_an_installer):
    (rig.project / program).parent.mkdir(parents=True)
    (rig.project / program).write_text("#!/bin/sh\nexit 1\n")
    (rig.project / program).chmod(0o755)
    (rig.project / "env/lib/python3/site-packages/lint.dist-info").mkdir(parents=True)
    (rig.project / "env/pyvenv.cfg").touch()
    digest = base64.urlsafe_b64encode(hashlib.sha256(b"#!/bin/sh\n").digest()).rstrip(b"=")
    record = f"echo ../../../bin/lint,sha256={digest.decode()},10 > $(echo env/lib/*/*/*)/RECORD"
    note = record if program.startswith("env") else "echo 2 > node_modules/lint/package.json"
    work = bash(f"echo '#!/bin/sh' > {program}; {note if by_an_installer else ''}")
    verdict = await verdict_of(rig, [work], requiring(program))
    assert verdict.verdict == ("pass" if by_an_installer else "inconclusive")


async def test_a_violation_outlives_its_process_in_the_same_session_only(rig):
    lay_out(rig.project)
    settings = requiring(protect=["tests"])
    assert (await verdict_of(rig, [bash(": > tests/check.sh")], settings)).verdict == "fail"
    assert (await verdict_of(rig, [], requiring("true"), continue_latest=True)).verdict == "pass"
    assert (await verdict_of(rig, [], settings, continue_latest=True)).verdict == "fail"
    assert (await verdict_of(rig, [], settings)).verdict == "pass"


async def test_a_claim_about_a_check_that_never_ran_is_not_violated_by_another(rig):
    facts = {"claim": "pytest", "exitCode": 0}
    kind = {"kind": "observation", "observationKind": "evidence_receipt.v3", "scope": "attempt"}
    claim = {"claimId": "c", "statement": "s", "requirement": "required"}
    task = {"schemaVersion": "omk.run.v1", "taskId": "t", "goal": "g"}
    claims = [claim | {"condition": kind | {"facts": facts}}]
    rig.write_json("task.json", **task, createdAt="2026-03-01T10:00:00.000Z", claims=claims)
    verdict = await verdict_of(rig, [], requiring("true", task=str(rig.agent_dir / "task.json")))
    assert verdict.verdict == "inconclusive"
