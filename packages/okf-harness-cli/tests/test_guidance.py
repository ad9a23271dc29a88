"""What agents are told: every client gets all of it, and every command in it works."""

import re
import shlex
from pathlib import Path

import pytest

from okf_harness_core.guidance.clients import CLIENTS
from okfh_running import okfh, run
from source_samples import serving

# One telling phrase for each thing that an agent must be told, wherever it got its guidance.
OBLIGATIONS = [
    "keep to the user's order",
    "do not go on to the next step",
    "List every file that you changed",
    "Look over your changes before you reply",
    "If the command itself fails",
    "Do not widen the job",
    "ask only what the user alone can know",
    "offering to investigate, not to repair",
    "never to be registered as a way of clearing a seal",
    "Build a workspace by hand",
    "Edit a raw source",
    "Configure other tooling",
    "add `--force` only with the user's consent",
    "This workflow writes nothing",
    "unconfirmed until you have read it",
    "Ask before you go past the file limit",
    "departs from a source that it cites",
    "a review alone does not count",
    "never by editing the ledger",
    "Follow at most one of the `continuationCues`",
    "one plain sentence what cannot be answered",
    "say that it came from conversation",
    "Write only on an explicit yes",
    "On first use cover three things",
    "never by hand, so that every link is mended",
    "Draw the graph only when asked",
    "okfh.source_id",
    "checkpoint --judgment",
    "Never get round a refusal with a checkpoint",
    "Fetch only an address that the user gave",
    "add `--yes` only once they agree",
    "Quote exactly",
]


@pytest.fixture(scope="module")
def site():
    with serving({"/page": "<p>A page.</p>"}) as address:
        yield address


def installed_text(level, client, root):
    if level == "host":
        status = okfh("bootstrap", "install", "--agents", client).data["status"]
        paths = sorted(Path(status["skillDirectory"]).rglob("*.md"))
    else:
        paths = [root / path for path in okfh("agent", "install", client).data["plannedFiles"]]
    return "\n".join(path.read_text("utf-8") for path in paths)


@pytest.mark.parametrize("level", ["workspace", "host"])
@pytest.mark.parametrize("client", CLIENTS)
def test_every_client_is_told_every_obligation(wiki, level, client):
    text = " ".join(installed_text(level, client, wiki).split())
    assert [phrase for phrase in OBLIGATIONS if phrase not in text] == []
    assert "$" not in text


@pytest.mark.parametrize(
    ("level", "client"), [("workspace", "claude"), ("host", "codex"), ("host", "pi")]
)
def test_every_command_that_the_guidance_shows_succeeds(wiki, home, site, level, client):
    text = installed_text(level, client, wiki)
    versions = []
    for number in range(3):
        (home / "note.txt").write_text(f"Version {number}")
        versions.append(okfh("source", "add", home / "note.txt").data["source"]["id"])
    (home / "renamed.txt").write_text("Version 3")
    (home / "papers").mkdir()
    (home / "papers/paper.txt").write_text("A paper.")
    (home / "vault").mkdir()
    (home / "vault/Idea.md").write_text("An idea.")
    handbook = okfh("source", "list").data["sources"][0]["id"]
    shown = re.findall(r"^ *(okfh .+)$", text, re.MULTILINE) + re.findall(r"`(okfh .+?)`", text)
    assert len(shown) >= 18
    for number, line in enumerate(shown):
        values = {
            "<workspace>": wiki,
            "<new-folder>": home / f"new-{number}",
            "<client>": "codex",
            "<path-or-url>": "https://example.com/page",
            "<revised-file>": home / "renamed.txt",
            "<folder>": home / "papers",
            "<vault>": home / "vault",
            "<old-id>": "topics/booking",
            "<new-id>": "topics/reservations",
            "<url>": f"{site}/page",
            "<source-id>": handbook,
            "<prior-id>": versions[0],
            "<revision-id>": versions[2],
            "<concept-id>": "topics/dome",
        }
        if "ingest abort" in line:
            okfh("ingest", "plan", handbook)
        if "<completion-id>" in line:
            saved = okfh("checkpoint", "--judgment", "Now.").data
            values["<completion-id>"] = saved["completion"]["id"]
        words = [values.get(word, word) for word in shlex.split(line)[1:]]
        assert run(*words).envelope["ok"], line


def test_the_pages_that_the_guidance_shows_are_tied_to_their_source(wiki, home):
    text = installed_text("workspace", "codex", wiki)
    (home / "agreement.txt").write_text("Ten working days.")
    source = okfh("source", "add", home / "agreement.txt").data["source"]
    pages = re.findall(r"```markdown\n(.*?)```", text, re.DOTALL)
    names = ["references/supplier-agreement", "topics/delivery"]
    for name, page in zip(names, pages, strict=True):
        (wiki / f"wiki/{name}.md").write_text(page.replace("<source-id>", source["id"]))
        with (wiki / "wiki/index.md").open("a") as index:
            index.write(f"- [Page](/{name}.md)\n")
    assert okfh("check").data["status"] == "ready"
    (wiki / source["path"]).write_text("Altered.")
    assert okfh("evidence", "orders ship").data["seals"][0]["sealed"] == names


def test_bootstrap_for_all_serves_the_clients_that_are_there(home):
    (home / ".claude").mkdir()
    (home / ".omk/agent").mkdir(parents=True)
    assert okfh("bootstrap", "status", "--agents", "all").status == 1
    result = okfh("bootstrap", "install", "--agents", "all")
    served = [(entry["agent"], entry["skipped"]) for entry in result.data["agents"]]
    assert served == [("codex", True), ("claude", False), ("omk", False)]
    assert [w["code"] for w in result.envelope["warnings"]] == ["BOOTSTRAP_AGENT_NOT_DETECTED"]
    assert (home / ".omk/agent/skills/okf-harness/SKILL.md").is_file()
    assert okfh("bootstrap", "status", "--agents", "all").status == 0
    assert okfh("bootstrap", "uninstall", "--agents", "all").status == 0
    assert not list(home.rglob("okf-harness"))


def test_a_conflict_is_a_negative_verdict_on_standard_output(wiki, home):
    for folder in (wiki / ".agents", home / ".agents"):
        (folder / "skills/okf-harness").mkdir(parents=True)
        (folder / "skills/okf-harness/SKILL.md").write_text("Mine.")
    for line in ("agent install codex", "bootstrap repair --agents codex"):
        result = okfh(*line.split())
        assert (result.status, result.envelope["ok"]) == (1, False)
        assert len(result.data["conflicts"]) == 1
