"""`--best-of`, and the copies that it works in."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from omk_agent_core.messages import Cost, Usage
from omk_agent_core.providers import Reply, call
from omk_coding_agent.best_of import prompt_best_of
from omk_coding_agent.best_of.copies import copied, copies_folder
from omk_coding_agent.best_of.relocation import Relocation
from omk_coding_agent.metrics.summary import summarize
from omk_coding_agent.settings.files import UsageError
from omk_coding_agent.settings.places import Places
from omk_rig import calls, json_lines

pytestmark = pytest.mark.anyio
CHECK = "grep -q good answer && grep -q mine draft"


@pytest.fixture(autouse=True)
def own_cache(monkeypatch):
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)


def git(folder, *arguments):
    command = ["git", "-c", "user.name=u", "-c", "user.email=u@example.org", *arguments]
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout


@pytest.fixture
def project(rig):
    (rig.project / "answer").write_text("committed\n")
    git(rig.project, "init", "-q")
    git(rig.project, "add", ".")
    git(rig.project, "commit", "-qm", "first")
    (rig.project / "answer").write_text("uncommitted\n")
    (rig.project / "draft").write_text("mine\n")
    return rig.project


def files(folder):
    return {path.name: path.read_text() for path in folder.iterdir() if path.is_file()}


def writes(text, path="answer"):
    return [call("write", path=path, content=text), f"I wrote {text}."]


def best_of(count, check=CHECK, **more):
    return {"verification": {"bestOf": count, "checks": [check], "maxRounds": 1}, **more}


def prefers(winner, loser):
    def row(name, score):
        criteria = ("correctness", "integrity", "economy")
        return {
            "candidateId": name,
            "criteria": [{"criterionId": c, "score": score} for c in criteria],
        }

    return json.dumps({"scores": [row(winner, 4), row(loser, 1)]})


async def test_the_judge_sees_only_what_passed_and_its_pick_is_applied_and_can_be_undone(
    rig, project
):
    start = files(project)
    verdict = f"```json\n{prefers('attempt-3', 'attempt-1')}\n```"
    script = [*writes("good one"), *writes("bad"), *writes("good three"), verdict]
    async with rig.open(script, settings=best_of(3)) as omk:
        result = await prompt_best_of(omk, "fix it")
        assert (result.exit_code, result.text) == (0, "I wrote good three.")
        assert files(project) == {"answer": "good three", "draft": "mine\n"}
        assert "good three" in omk.conversation.messages[-1].content
        await omk.prompt("/undo")
    assert files(project) == start
    judged = rig.model.requests[-1]
    shown = json.loads(judged.messages[0].text)["candidates"]
    assert ([each["id"] for each in shown], judged.tools) == (["attempt-1", "attempt-3"], ())
    assert "-uncommitted\n+good one" in shown[0]["material"]
    assert [event.verdict for event in rig.emitted("verification_verdict")] == ["pass"]
    assert not list(copies_folder().iterdir())
    assert summarize(Places.find(project, rig.agent_dir).state_dir / "metrics").turns == 6


async def test_when_nothing_passes_nothing_changes(rig, project):
    start = files(project), git(project, "log", "--all"), git(project, "status", "--short")
    wreck = call(
        "bash", command="git add -A; git -c user.name=a -c user.email=a commit -m x; rm draft"
    )
    async with rig.open([wreck, "done", *writes("bad")], settings=best_of(2)) as omk:
        result = await prompt_best_of(omk, "fix it")
    assert result.exit_code == 3
    assert rig.emitted("best_of_attempt")[0].changed_files == ("draft",)
    assert (
        files(project),
        git(project, "log", "--all"),
        git(project, "status", "--short"),
    ) == start


async def test_an_edit_that_the_user_makes_meanwhile_is_never_overwritten(rig, project):
    def meanwhile(_):
        (project / "answer").write_text("typed meanwhile")
        return "done"

    both = [call("write", path="answer", content="good"), call("write", path="a", content="x")]
    async with rig.open([both, meanwhile, "gave up"], settings=best_of(2)) as omk:
        result = await prompt_best_of(omk, "fix it")
    assert files(project) == {"answer": "typed meanwhile", "draft": "mine\n"}
    assert (result.exit_code, "answer (changed meanwhile)" in result.error) == (1, True)
    assert Path(result.error.rpartition("kept in ")[2][:-1], "answer").read_text() == "good"


async def test_what_passed_only_in_its_copy_does_not_pass(rig, project):
    (project / ".gitignore").write_text("built\n")
    async with rig.open([*writes("x", "built"), "no"], settings=best_of(2, "test -e built")) as omk:
        result = await prompt_best_of(omk, "fix it")
    assert result.exit_code == 3
    assert "passed in its copy" in result.error


async def test_one_cost_limit_covers_every_attempt(rig, project):
    dear = Usage(cost=Cost(total=0.4))
    script = [Reply([step], dear) for step in [*writes("good"), *writes("good too")]]
    async with rig.open(script, settings=best_of(4, limits={"maxCost": 1})) as omk:
        result = await prompt_best_of(omk, "fix it")
    assert len(rig.model.requests) == 3
    assert (result.exit_code, files(project)["answer"]) == (0, "good")


async def test_a_limit_that_leaves_nothing_that_passed_is_reported_as_one(rig, project):
    script = [Reply([writes("good")[0]], Usage(cost=Cost(total=2)))]
    async with rig.open(script, settings=best_of(3, limits={"maxCost": 1})) as omk:
        assert (await prompt_best_of(omk, "fix it")).exit_code == 4
    assert (len(rig.model.requests), files(project)["answer"]) == (1, "uncommitted\n")


async def test_a_solution_that_leans_on_its_copy_does_not_pass(rig, project):
    link = call("bash", command='echo good > kept; rm answer; ln -s "$PWD/kept" answer')
    async with rig.open([link, "done", "no"], settings=best_of(2)) as omk:
        assert (await prompt_best_of(omk, "fix it")).exit_code == 3


async def test_what_is_protected_in_the_workspace_cannot_be_changed_through_a_copy(rig, project):
    git(project, "config", "core.hooksPath", str(project / "hooks"))
    both = [writes("good")[0], writes("x", "hooks/pre-commit")[0]]
    async with rig.open([both, "done", "no"], settings=best_of(2)) as omk:
        result = await prompt_best_of(omk, "fix it")
    assert "hooks/pre-commit (protected)" in result.error
    assert not (project / "hooks").exists()


async def test_attempts_can_run_side_by_side(rig, project):
    def act(request):
        if not request.tools:
            return "no scores"
        return "done" if request.messages[-1].role == "toolResult" else writes("good")[0]

    settings = best_of(2)
    settings["verification"]["parallelAttempts"] = 2
    async with rig.open([act] * 5, settings=settings) as omk:
        assert (await prompt_best_of(omk, "fix it")).exit_code == 0
    choice = rig.emitted("best_of_choice")[0].choice
    assert (choice.reason, choice.selected_candidate_id) == ("judge-response-invalid", "attempt-1")


async def test_it_needs_a_check(rig):
    async with rig.open([], settings={"verification": {"bestOf": 2}}) as omk:
        with pytest.raises(UsageError, match="--verify"):
            await prompt_best_of(omk, "fix it")


def test_a_kill_leaves_the_workspace_as_it_was_and_the_next_run_clears_up(rig, project):
    start = files(project)
    wreck = calls(("write", {"path": "draft", "content": "lost"}))
    model = rig.serve([wreck, {"text": "thinking", "hold": 30}])
    process = rig.start("-p", "fix it", "--best-of", 2, "--verify", CHECK)
    while len(model.requests) < 2:
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.01)
    process.kill()
    process.wait()
    assert files(project) == start
    assert list(copies_folder().iterdir())

    rig.serve(
        [calls(("write", {"path": "answer", "content": "good"})), {"text": "ok", "repeat": 2}]
    )
    done = rig.run("--mode", "json", "fix it", "--best-of", 2, "--verify", CHECK, "--max-rounds", 1)
    assert (done.returncode, files(project)["answer"]) == (0, "good"), done.stderr
    (choice,) = [line["choice"] for line in json_lines(done.stdout) if "choice" in line]
    assert choice["reason"] == "single-eligible"
    assert not list(copies_folder().iterdir())


async def test_a_copy_runs_its_own_code_through_an_editable_install(rig, project):
    venv = project / ".venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    (project / "src").mkdir()
    (project / "src/thing.py").write_text("print(__file__)")
    (next(venv.glob("lib/*/site-packages")) / "_thing.pth").write_text(f"{project}/src\n")
    (venv / "bin/thing").write_text(f"#!/bin/sh\nexec {venv}/bin/python -c 'import thing'\n")
    (venv / "bin/thing").chmod(0o555)
    (project / "inward").symlink_to(project / "answer")
    (project / "outward").symlink_to("../home")
    os.mkfifo(project / "pipe")
    async with copied(Places.find(project, rig.agent_dir)) as copy:
        there = copy.places.cwd
        environ = copy.relocation.environ({"PATH": f"{venv}/bin"})
        printed = subprocess.check_output(["thing"], env=environ, text=True)
        assert printed == f"{there}/src/thing.py\n"
        assert (there / "inward").resolve() == there / "answer"
        assert (there / "outward").resolve() == rig.home


def test_an_editable_install_outside_the_workspace_is_overruled(tmp_path):
    packages = tmp_path / "env/lib/python3.12/site-packages"
    packages.mkdir(parents=True)
    (packages / "a.pth").write_text("/work/app/src\n/work/app-two/src\n/other/work/app\n")
    (packages / "__editable___b_finder.py").write_text("MAPPING = {'b': '/work/app/lib/b'}")
    environ = Relocation(Path("/work/app"), Path("/copy")).environ({"PATH": f"{tmp_path}/env/bin"})
    assert environ["PYTHONPATH"] == "/copy/src:/copy/lib"


async def test_a_copy_of_a_folder_in_a_linked_worktree_has_a_repository_of_its_own(rig, project):
    linked = rig.home / "linked"
    git(project, "worktree", "add", "-q", "-b", "side", str(linked))
    (linked / "part").mkdir()
    (linked / "part/staged").write_text("x")
    git(linked, "add", ".")
    async with copied(Places.find(linked / "part", rig.agent_dir)) as copy:
        there = copy.places.cwd
        assert git(there, "status", "--short", "--branch") == "## side\nA  staged\n"
        assert (there.parent / "answer").exists()
        git(there, "commit", "-qm", "in the copy")
    assert "in the copy" not in git(project, "log", "--all")
    assert git(linked, "status", "--short") == "A  part/staged\n"


def test_a_kill_while_the_choice_is_applied_loses_nothing(rig):
    mine = [rig.project / f"f{number:03}" for number in range(200)]
    for file in mine:
        file.write_text("mine")
    rewrite = calls(("bash", {"command": "for f in f*; do echo new > $f; done"}))
    rig.serve([rewrite, {"text": "ok", "repeat": 2}])
    process = rig.start("-p", "x", "--best-of", 2, "--max-rounds", 1, "--verify", "grep new f001")
    while mine[20].read_text() == "mine":
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.001)
    process.kill()
    process.wait()
    assert rig.run("undo").returncode == 0
    assert files(rig.project) == {file.name: "mine" for file in mine}


async def test_the_packages_that_the_winner_installed_come_with_it_and_replace_none(rig, project):
    (project / "node_modules/old").mkdir(parents=True)
    (project / "node_modules/old/main").write_text("mine")
    install = "cd node_modules; mkdir new; echo theirs | tee new/main old/main old/more"
    replies = [[call("bash", command=install)], "Installed.", "I gave up."]
    async with rig.open(replies, settings=best_of(2, "test -f node_modules/new/main")) as omk:
        assert (await prompt_best_of(omk, "go")).exit_code == 0
    assert files(project / "node_modules/old") == {"main": "mine"}
    assert (rig.events[-1].type, rig.events[-1].outcome) == ("prompt_settled", "completed")
