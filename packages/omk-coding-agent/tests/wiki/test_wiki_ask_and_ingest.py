import json
import signal
import time

import pytest

from omk_agent_core.providers import Fail, call
from omk_coding_agent.wiki.ingest import ingest
from omk_coding_agent.wiki.jobs import ask
from omk_rig import calls
from wiki_rig import DOME, FERRY, FERRY_QUESTION, Person, files, make_wiki, page, results

pytestmark = pytest.mark.anyio

REFERENCE, INDEX = "wiki/references/tides.md", "wiki/references/index.md"
READ = [call("wiki_source")]


@pytest.fixture
def wiki(rig):
    return make_wiki(rig.project)


@pytest.fixture
def source(rig, wiki):
    """Registered beforehand, so that scripts know its ID and only the ingest changes files."""
    path = rig.home / "tides.txt"
    path.write_text("High water is at noon.\n")
    return str(path), wiki.add_source(path).data.source.id


def reference(id_):
    text = page("Tides", "High water is at noon.", f"okfh:\n  source_id: {id_}\n", "Reference")
    return {"path": REFERENCE, "content": text}


LINK = {"path": INDEX, "oldText": "# References\n", "newText": "# References\n- [T](tides.md)\n"}


def test_ask_prints_the_answer_and_its_sources(rig, wiki):
    asking = calls(("wiki_evidence", {"question": FERRY_QUESTION}))
    rig.serve([asking, {"text": f"At 06:20 ({FERRY})."}], loop=True)
    id_ = wiki.sources()[1].id
    done = rig.run("wiki", "ask", FERRY_QUESTION, "--model", "mock/scripted")
    assert done.stdout == f"At 06:20 ({FERRY}).\n\nSources:\n  {FERRY}  {id_}\n", done.stderr
    assert done.stderr == ""
    done = rig.run("wiki", "ask", "--json", FERRY_QUESTION, cwd=rig.project / "wiki")
    assert json.loads(done.stdout)["data"]["sources"] == {FERRY: [id_]}


@pytest.mark.parametrize(
    "replies",
    [["At seven."] * 3, [[call("wiki_evidence", question=FERRY_QUESTION)], *[f"See {DOME}."] * 3]],
    ids=["no evidence", "not served"],
)
async def test_ask_gives_no_answer_that_the_evidence_does_not_carry(rig, wiki, replies):
    async with rig.open(replies) as omk:
        result, answer = await ask(omk, FERRY_QUESTION)
    assert (result.exit_code, answer) == (3, None)
    assert [tool.name for tool in rig.model.requests[0].tools] == ["wiki_evidence", "wiki_read"]


def test_ask_outside_a_wiki_says_how_to_get_one(rig):
    done = rig.run("wiki", "ask", "Why?")
    assert done.returncode == 1
    assert "okfh init" in done.stderr


async def test_an_ingest_is_sent_back_until_it_is_sound_and_ends_in_a_checkpoint(rig, wiki, source):
    path, id_ = source
    replies = [
        [call("write", **reference("src_20260101_0009"))],  # seals the page that it writes
        "Done.",
        [call("wiki_check")],
        [*READ, call("write", **reference(id_)), call("edit", **LINK)],
        "Now it is.",
    ]
    async with rig.open(replies) as omk:
        result, done = await ingest(omk, path)
    assert result.exit_code == 0, result.error
    assert "INGEST_SOURCE_UNREAD" in results(rig)[1].text
    assert "INGEST_REFERENCE_MISSING" in results(rig)[1].text
    assert {change.path for change in done.verdict.changes} == {REFERENCE, INDEX}
    assert wiki.history()[0] == done.verdict.completion
    assert wiki.check().status == "ready"


async def test_an_ingest_writes_only_pages_and_runs_no_command(rig, wiki, source):
    raw, before = wiki.sources()[0].path, files(rig.project)
    attempts = [call("write", path=path, content="x") for path in (raw, "notes.md", ".env")]
    async with rig.open([[*attempts, call("bash", command="touch x")], *["Done."] * 3]) as omk:
        result, _ = await ingest(omk, source[0])
    assert [each.is_error for each in results(rig)] == [True] * 4
    assert result.exit_code == 3
    assert files(rig.project) == before


@pytest.mark.parametrize(
    "ending", [["Done."] * 3, [Fail("No.", "refusal")]], ids=["unsound", "error"]
)
async def test_an_ingest_that_fails_is_taken_back(rig, wiki, source, ending):
    (rig.project / "mine.txt").write_text("Not committed.")
    before, person = files(rig.project), Person()
    async with rig.open(
        [[*READ, call("write", **reference(source[1]))], *ending], ui=person
    ) as omk:
        result, done = await ingest(omk, source[0])
    assert result.exit_code
    assert done.verdict is None
    assert files(rig.project) == before
    assert ".okfh/backups" in person.told[-1]


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_ingest_is_taken_back_at_once_or_by_the_next(rig, wiki, source, how):
    path, id_ = source
    before = files(rig.project)
    half = calls(("write", reference(id_)), ("write", {"path": "wiki/half.md", "content": "x"}))
    rig.serve([half, {"text": "Late.", "delay": 60}])
    process = rig.start("wiki", "ingest", path)
    while not (rig.project / "wiki/half.md").exists():
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.02)
    process.send_signal(how)
    process.wait()
    if how == signal.SIGINT:
        assert (process.returncode, files(rig.project)) == (130, before)
        return
    rig.serve(
        [calls(("wiki_source", {}), ("write", reference(id_)), ("edit", LINK)), {"text": "Ok."}]
    )
    done = rig.run("wiki", "ingest", path)
    assert done.returncode == 0, done.stderr
    assert "An earlier ingest was killed" in done.stderr
    assert f"added {REFERENCE}" in done.stdout
    assert files(rig.project).keys() - before.keys() == {REFERENCE}
