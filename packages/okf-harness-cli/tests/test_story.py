"""Real material from its arrival to its correction, as a user meets it."""

import json
import os
import subprocess

from okfh_running import INSTALLED, okfh, run, tree
from source_samples import pdf, serving


def write_page(root, name, fields, body):
    path = root / "wiki" / f"{name}.md"
    if not path.exists():
        with (root / "wiki/index.md").open("a") as index:
            index.write(f"- [{name}](/{name}.md)\n")
    path.write_text(f"---\ntype: Topic\nokfh:\n  {fields}\n---\n\n{body}\n")


def test_a_pdf_and_a_web_page_come_in_are_corrected_and_are_restored(tmp_path):
    root = tmp_path / "notes"
    # Without bytecode, most of this test's time would go to compiling.
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}

    def installed(*words, status=0):
        command = [INSTALLED, *words, "--json"]
        folder = root if root.exists() else tmp_path
        done = subprocess.run(command, capture_output=True, cwd=folder, env=environment)
        assert done.returncode == status, done
        return json.loads(done.stdout or done.stderr)

    def answer():
        (item, *_) = installed("evidence", "daily upload limit")["data"]["evidence"]
        return item["excerpt"].strip(), [warning["code"] for warning in item.get("warnings", [])]

    def write_limit(source, limit):
        write_page(root, "references/limits", f"source_id: {source}", f"> At most {limit} files")
        text = f"The daily upload limit is {limit}."
        write_page(root, "topics/uploads", f"sources: [{source}]", text)

    installed("init", root, "--name", "Notes", "--agents", "none")
    (tmp_path / "Terms.pdf").write_bytes(pdf("Orders ship within\nten working days."))
    routes = {"/limits": "<h1>Limits</h1><p>At most <b>20</b> files a day.</p>"}
    with serving(routes) as site:
        added = installed("source", "add", tmp_path / "Terms.pdf", f"{site}/limits", "--fetch")
        terms, page = (done["source"]["id"] for done in added["data"]["registrations"])

        installed("ingest", "plan", terms)
        assert "ten working days" in installed("source", "text", terms)["data"]["content"]["text"]
        write_page(root, "references/terms", f"source_id: {terms}", "> Orders ship within a week.")
        (problem,) = installed("ingest", "finish", terms, status=1)["data"]["problems"]
        assert problem["code"] == "QUOTATION_NOT_IN_SOURCE"
        quoted = "> Orders ship within ten working days."
        write_page(root, "references/terms", f"source_id: {terms}", quoted)
        installed("ingest", "finish", terms)

        installed("ingest", "plan", page)
        write_limit(page, 20)
        first = installed("ingest", "finish", page)["data"]["completion"]["id"]
        then = tree(root)
        assert answer() == ("The daily upload limit is 20.", [])

        assert installed("source", "add", f"{site}/limits", "--fetch")["data"]["action"] == "reused"
        routes["/limits"] = routes["/limits"].replace("20", "50")
        revision = installed("source", "add", f"{site}/limits", "--fetch")["data"]["source"]["id"]

    assert answer() == ("The daily upload limit is 20.", ["SOURCE_LINEAGE_SUSPECTED"])
    changed = installed("source", "diff", revision)["data"]
    assert "+At most **50** files a day." in changed["patch"]["text"]
    assert changed["affectedPages"] == ["wiki/references/limits.md", "wiki/topics/uploads.md"]
    reconcile = ("source", "reconcile", page, revision, "--note", "The limit rose.")
    assert installed(*reconcile, status=1)["error"]["code"] == "RECONCILIATION_PAGES_UNCHANGED"
    write_limit(revision, 50)
    digests = installed(*reconcile)["data"]["acknowledgement"]["page_digests"]
    assert list(digests) == changed["affectedPages"]
    assert answer() == ("The daily upload limit is 50.", [])

    last = installed("checkpoint", "--judgment", "The limit rose.")["data"]["completion"]
    assert [change["path"] for change in last["changedPages"]] == changed["affectedPages"]
    patch = installed("diff", first, last["id"])["data"]["patch"]["text"]
    assert "-The daily upload limit is 20.\n+The daily upload limit is 50." in patch
    installed("restore", first)
    assert (tree(root), answer()) == (then, ("The daily upload limit is 20.", []))


def test_a_source_added_by_mistake_is_retracted_after_a_preview(wiki, home):
    (home / "saved.html").write_text("<h1>503 Service Unavailable</h1>")
    source = okfh("source", "add", home / "saved.html").data["source"]["id"]
    write_page(wiki, "references/saved", f"source_id: {source}", "The ferry is unavailable.")
    write_page(wiki, "topics/ferry", f"sources: [{source}]", "The ferry is unavailable.")
    both = ["wiki/references/saved.md", "wiki/topics/ferry.md"]
    before, other = tree(wiki), okfh("evidence", "wind dome").data["evidence"]

    assert okfh("source", "retract", source, "--dry-run").data["affectedPages"] == both
    unconfirmed = run("source", "retract", source)
    assert (unconfirmed.status, all(page in unconfirmed.stderr for page in both)) == (1, True)
    assert (tree(wiki), len(okfh("evidence", "ferry").data["evidence"])) == (before, 2)

    assert okfh("source", "retract", source, "--note", "An error page.", "--yes").status == 0
    withheld = okfh("evidence", "ferry").data
    assert (withheld["evidence"], withheld["candidates"], withheld["limits"]) == ([], [], [])
    assert [(seal["code"], len(seal["sealed"])) for seal in withheld["seals"]] == [
        ("SOURCE_RETRACTED", 2)
    ]
    assert okfh("search", "ferry").data["results"] == []
    assert okfh("evidence", "wind dome").data["evidence"] == other != []
    assert tree(wiki).items() - before.items() == {
        (".okfh/retractions.jsonl", (wiki / ".okfh/retractions.jsonl").read_bytes())
    }
    assert "retracted" in run("source", "list").stdout


def test_the_new_commands_speak_to_people_too(wiki, home):
    (home / "papers").mkdir()
    (home / "papers/observatory-handbook.md").write_text("Revised.\x1b[2J")
    assert "Registered 1 source." in run("source", "add", home / "papers").stdout
    source = okfh("source", "list").data["sources"][-1]["id"]
    run("ingest", "plan", source)
    (wiki / "wiki/topics/dome.md").unlink()
    for line, expected in [
        (f"source text {source} --limit 3", "Rev\nNext: Read on with --offset 3"),
        (f"source diff {source}", "+Revised.\\x1b[2J"),
        (f"source add README.md AGENTS.md --revises {source}", "It goes with one file"),
        (f"ingest finish {source}", "INGEST_REFERENCE_MISSING"),
        ("diff", "deleted  wiki/topics/dome.md"),
        ("ingest abort", "Discarded 1 change:"),
        ("history", "added    wiki/topics/dome.md"),
    ]:
        result = run(*line.split())
        assert expected in result.stdout + result.stderr, line
