import json
import subprocess

import pytest

from omk_agent_core.providers import Fail, call
from omk_coding_agent.redactor import Redactor
from omk_coding_agent.settings.files import ConfigError
from omk_coding_agent.settings.places import Places
from omk_coding_agent.wiki.corpus import check_corpus, open_corpus
from omk_coding_agent.wiki.generation import generate, needs_update
from omk_coding_agent.wiki.last_update import corpus_digest
from omk_rig import calls
from wiki_rig import files, page, results, sent

pytestmark = pytest.mark.anyio

CODE = "# ghost() is only mentioned.\ndef start():\n    return 1\n\n\ndef stop():\n    return 2\n"
TOKEN = "ghp_" + "a1" * 18
READ = [call("read", path="app.py")]
QUICKSTART = {"page": "quickstart", "title": "Quickstart", "anchors": ["app.py::start"]}
QUICKSTART["body"] = "Starting gives one."
STOPPING = {"page": "parts/stopping", "title": "Stopping", "anchors": ["app.py::stop"]}
STOPPING["body"] = "Stopping gives two. See [Quickstart](../quickstart.md)."


def git(root, *arguments):
    identity = ["-c", "user.name=T", "-c", "user.email=t@example.org"]
    subprocess.run(["git", *identity, *arguments], cwd=root, check=True, capture_output=True)


def write(base=QUICKSTART, **changes):
    return call("wiki_page", **base | changes)


@pytest.fixture
def corpus(rig):
    (rig.project / "app.py").write_text(CODE)
    git(rig.project, "init")
    git(rig.project, "add", ".")
    git(rig.project, "commit", "-m", "Start")
    return open_corpus(Places.find(rig.project, rig.agent_dir))


@pytest.fixture
async def built(rig, corpus):
    result = await run(rig, "build", [READ, [write(), write(STOPPING)], "Done."])
    assert result.exit_code == 0, result.error
    return corpus


async def run(rig, command, replies):
    async with rig.open(replies) as omk:
        return (await generate(omk, command))[0]


async def codes(corpus):
    return {issue.code for issue in await check_corpus(corpus, Redactor())}


def change_stop(rig):
    (rig.project / "app.py").write_text("\n\n" + CODE.replace("2", "3"))


def test_build_check_and_update_as_commands(rig, corpus):
    reading, done = calls(("read", {"path": "app.py"})), {"text": "Done."}
    rig.serve([reading, calls(("wiki_page", QUICKSTART), ("wiki_page", STOPPING)), done])
    built = rig.run("wiki", "build")
    assert "Wrote openwiki/quickstart.md" in built.stdout, built.stderr
    assert rig.run("wiki", "update").stdout == "No page is sealed.\n"
    change_stop(rig)
    failed = rig.run("wiki", "check", "--json")
    assert failed.returncode == 1
    assert json.loads(failed.stdout)["data"]["issues"][0]["code"] == "ANCHOR_CHANGED"
    rig.serve([reading, calls(("wiki_page", STOPPING | {"body": "Three."})), done])
    assert rig.run("wiki", "update").stdout == "Wrote openwiki/parts/stopping.md\n"
    assert rig.run("wiki", "check").stdout == "openwiki/ passes its check.\n"


async def test_a_missing_wiki_and_later_commits_only_warn(rig, corpus):
    assert await codes(corpus) == {"WIKI_ABSENT"}
    await run(rig, "build", [READ, [write()], "Done."])
    git(rig.project, "add", ".")
    git(rig.project, "commit", "-m", "Add the wiki")
    assert await codes(corpus) == set()
    (rig.project / "app.py").write_text(f"import os\n{CODE}")
    git(rig.project, "commit", "-am", "Move the functions down")
    [issue] = await check_corpus(corpus, Redactor())
    assert (issue.code, issue.severity) == ("WIKI_BEHIND", "warning")


async def test_an_update_writes_only_sealed_pages_and_never_sees_their_text(rig, built):
    change_stop(rig)
    before = files(rig.project)
    attempts = [write(body="New."), write(page="extra"), call("wiki_remove", page="quickstart")]
    attempts.append(call("read", path="openwiki/parts/stopping.md"))
    replies = [[call("wiki_check"), *READ], attempts, [write(STOPPING, body="Three.")], "Done."]
    assert (await run(rig, "update", replies)).exit_code == 0
    assert "parts/stopping (Stopping) rests on app.py::stop" in results(rig)[0].text
    assert [result.is_error for result in results(rig)[2:]] == [True] * 4 + [False]
    assert "gives two" not in sent(rig)
    changed = {name for name, data in files(rig.project).items() if before.get(name) != data}
    assert changed == {"openwiki/parts/stopping.md", "openwiki/.last-update.json"}
    assert not needs_update(built)


async def test_an_update_may_remove_a_page_whose_subject_is_gone(rig, built):
    (rig.project / "app.py").write_text(CODE.partition("def stop")[0])
    await run(rig, "update", [[call("wiki_remove", page="parts/stopping")], "Done."])
    assert [each.id for each in built.pages()] == ["quickstart"]
    assert await codes(built) == set()


async def test_an_interrupted_wiki_is_not_trusted_until_a_person_vouches_for_it(rig, corpus):
    await run(rig, "build", [READ, [write()], Fail("No.", "refusal")])
    assert await codes(corpus) == {"WIKI_UNFINISHED"}
    with pytest.raises(ConfigError, match="omk wiki build"):
        needs_update(corpus)
    attempts = [call("read", path="openwiki/quickstart.md"), call("grep", pattern="gives")]
    async with rig.open([[*attempts, call("wiki_evidence", question="starting")], "No."]) as omk:
        await omk.prompt("Go.")
    assert "did not finish" in results(rig)[2].text
    assert "gives one" not in sent(rig)

    review = {"corpusDigest": corpus_digest(corpus.root)}
    (corpus.root / ".manual-review.json").write_text(json.dumps(review))
    assert await codes(corpus) == set()
    with (corpus.root / "quickstart.md").open("a") as file:
        file.write("More.\n")
    assert await codes(corpus) == {"WIKI_UNFINISHED"}
    await run(rig, "build", ["Done."])
    assert "was cut short" in sent(rig)


async def test_a_build_that_fails_before_it_writes_leaves_a_finished_wiki_trusted(rig, built):
    assert (await run(rig, "build", [Fail("No.", "refusal")])).exit_code == 1
    assert await codes(built) == set()


async def test_a_build_that_does_not_pass_the_check_is_not_complete(rig, corpus):
    result = await run(rig, "build", [READ, [write(STOPPING)], *["Done."] * 3])
    assert result.exit_code == 3
    assert await codes(corpus) == {"WIKI_UNFINISHED", "WIKI_ENTRY_MISSING", "BROKEN_LINK"}


async def test_a_page_is_refused_unless_it_is_bound_confined_and_free_of_secrets(rig, corpus):
    (rig.project / "unread.py").write_text(CODE)
    (rig.project / ".env").write_text("A=1\n")
    before = files(rig.project)
    spans = ["app.py::ghost", "app.py:90-99", "unread.py::start", "../home", ".env", "absent.py"]
    attempts = [write(anchors=[span]) for span in spans] + [write(anchors=[])]
    attempts += [write(page=name) for name in ("../README", "/tmp/x", "index", "a/../../b")]
    attempts += [write(body=text) for text in (TOKEN, "/home/ada/x", "~/.omk/agent/auth.json")]
    attempts += [call("write", path="x.md", content="x"), call("bash", command="touch x")]
    await run(rig, "build", [READ, attempts, *["Done."] * 3])
    assert [result.is_error for result in results(rig)[1:]] == [True] * len(attempts)
    added = files(rig.project).keys() - before.keys()
    assert added == {"openwiki/index.md", "openwiki/.last-update.json"}


async def test_a_file_that_changed_since_it_was_read_is_not_anchored(rig, corpus):
    def late(_):
        change_stop(rig)
        return [write(STOPPING)]

    await run(rig, "build", [READ, late, *["Done."] * 3])
    assert "Read app.py first" in results(rig)[1].text


async def test_no_link_leads_a_page_out_of_the_folder(rig, built):
    (built.root / "out").symlink_to(rig.home)
    await run(rig, "build", [READ, [write(page="out/page")], *["Done."] * 3])
    assert not (rig.home / "page.md").exists()
    assert await codes(built) == {"WIKI_STRAY_FILE"}


async def test_a_folder_that_omk_did_not_generate_is_left_alone(rig, corpus):
    corpus.root.mkdir()
    (corpus.root / "index.md").write_text("Mine.")
    with pytest.raises(ConfigError, match="not generated"):
        await run(rig, "build", [])
    assert (corpus.root / "index.md").read_text() == "Mine."


async def test_the_check_finds_what_was_edited_in_and_never_repeats_a_secret(rig, built):
    def edited(old, new):
        return (built.root / "quickstart.md").read_text().replace(old, new, 1)

    cases = [
        ("quickstart.md", edited("title:", "symbols: [ghost]\ntitle:"), "WIKI_SYMBOL_UNBOUND"),
        ("quickstart.md", edited('"start"', '"ghost"'), "ANCHOR_MISSING"),
        ("quickstart.md", page("Quickstart", "Unbound."), "WIKI_UNANCHORED"),
        ("quickstart.md", edited("one.", f"[x]({TOKEN}.md)"), "WIKI_PRIVATE"),
        ("quickstart.md", edited("one.", "C:\\Users\\ada\\x"), "WIKI_PRIVATE"),
        ("quickstart.md", edited("one.", "-----BEGIN RSA PRIVATE KEY-----"), "WIKI_PRIVATE"),
        ("quickstart.md", edited("one.", "<!-- openwiki: broken internal link"), "BROKEN_LINK"),
        (".last-update.json", "{", "WIKI_UNFINISHED"),
    ]
    for name, text, code in cases:
        sound = (built.root / name).read_text()
        (built.root / name).write_text(text)
        issues = await check_corpus(built, Redactor())
        assert code in {issue.code for issue in issues}
        assert TOKEN not in repr(issues)
        (built.root / name).write_text(sound)


async def test_a_coding_session_is_served_fresh_pages_and_git_sees_the_real_files(rig, built):
    replies = [
        [*READ, call("edit", path="app.py", oldText="return 2", newText="return 3")],
        [call("read", path="openwiki/parts/stopping.md"), call("grep", pattern="gives")],
        [call("write", path="openwiki/quickstart.md", content="x")],
        [call("wiki_evidence", question="What does starting give?")],
        "One (openwiki/quickstart.md). I could add NOTES.md.",
    ]
    async with rig.open(replies) as omk:
        assert (await omk.prompt("Go.")).exit_code == 0
        assert not any(barrier.commands for barrier in omk.services.bounds.barriers)
    assert [r.is_error for r in results(rig)] == [False, False, True, False, True, False]
    fenced = [result.text.startswith("<untrusted_data") for result in results(rig)]
    assert fenced == [False, False, True, True, False, True]
    assert "gives two" not in sent(rig)


async def test_a_command_shows_no_sealed_prose_and_memory_stays_closed_too(rig, built):
    git(rig.project, "add", ".")
    git(rig.project, "commit", "-m", "Add the wiki")
    change_stop(rig)
    rig.settings(memory={"enabled": True})
    commands = ["cat */*/*.md", "grep -r gives .", "git log -p", "git status --short"]
    looks = [[call("bash", command=command)] for command in commands]
    async with rig.open([*looks, [call("read", path=".omk/memory/a.md")], "Done."]) as omk:
        await omk.prompt("Go.")
    assert "gives two" not in sent(rig)
    _, searched, _, status, memory = (result.text for result in results(rig))
    assert "gives one" in searched
    assert status.split() == ["M", "app.py"]
    assert "with recall" in memory
