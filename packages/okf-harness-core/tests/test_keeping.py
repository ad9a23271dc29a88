"""Import, repair, rename and links."""

import itertools
import json
import os
import posixpath
import shutil
from urllib.parse import quote, unquote

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from okf_harness_core import OkfError
from okf_harness_core.keeping import journal
from wiki_pages import Wiki, codes

BAD_YAML = "---\ntype: Topic\ntitle: *Draft* plan: part 2\n---\n[a](a.md)\n"
few = settings(max_examples=40, suppress_health_check=list(HealthCheck))


@pytest.fixture
def wiki(tmp_path):
    return Wiki(tmp_path / "workspace", "0.3")


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def lay(folder, files):
    for path, content in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def text(wiki, path):
    return (wiki.folder / path).read_bytes().decode()


def refusal(action, *arguments, **options):
    with pytest.raises(OkfError) as caught:
        action(*arguments, **options)
    return caught.value.code


# A page is drawn as pieces. Rendered with the files in other places, it is what must come out.
PROSE = (
    "Plain  words, 😀 and\ttabs.  ",
    "`[x](b.md)` and `[[b]]`",
    "```\n[x](b.md) [[b]]\n```",
    "<!-- [x](b.md) <img src='b.md'> -->",
    "    [x](b.md)",
    "Heading\n=======",
    "\\[x](b.md) b.md &amp; [u](https://example.com/b.md)",
)
LINKS = (
    "See [*a* `]` b]({way}).",
    '[é]( {way}#top  "A (title)" )',
    "[x]({rooted})",
    "[x](<{plain}>)",
    "[![i]({way})]({way}?v=1)",
    "> - [a\n>   b](\n>   {way})",
    "| a |\n|---|\n| [x\\|y]({way}) |",
    "[x][r{number}]\n\n[r{number}]:  {way} 'Title'",
    "[unused{number}]: <{plain}>",
    '<a class="x" href="{way}">x</a>',
)
NAMES = ("a", "b", "sub/c", "sub/deep/team plan", "other/f(1)", "других/ü", "n.js", "50% [x]")
pieces = st.lists(st.tuples(st.sampled_from(PROSE + LINKS), st.integers(0, 2)), max_size=6)
savings = st.tuples(st.sampled_from(["", "\ufeff"]), st.sampled_from(["\n", "\r\n"]))


def spelled(path, safe=""):
    return "".join(c if c > "\x7f" else quote(c, "/" + safe) for c in path)


def render(origin, places, parts, saving, head="---\ntype:   Topic # kept\n---\n"):
    blocks = []
    for number, (piece, target) in enumerate(parts):
        way = posixpath.relpath(f"/{places[target]}.md", f"/{posixpath.dirname(origin)}")
        spellings = {"way": spelled(way), "plain": spelled(way, " ()"), "number": number}
        blocks.append(piece.format(**spellings, rooted=spelled(f"/{places[target]}.md")))
    # The rule ends any list, so that what is indented after it is code.
    return (saving[0] + (head + "\n\n***\n\n".join(blocks)).replace("\n", saving[1])).encode()


def rendered(places, pages):
    return {f"{p}.md": render(p, places, *page) for p, page in zip(places, pages, strict=True)}


@few
@given(st.permutations(NAMES), st.lists(st.tuples(pieces, savings), min_size=3, max_size=3))
def test_a_move_changes_the_destinations_and_no_other_byte(tmp_path_factory, names, pages):
    wiki = Wiki(tmp_path_factory.mktemp("moved"))
    index = contents(wiki.folder)
    lay(wiki.folder, rendered(names[:3], pages))
    assert wiki.move(names[0], names[3]).unresolved == []
    assert contents(wiki.folder) == index | rendered([names[3], *names[1:3]], pages)


@few
@given(st.permutations(NAMES), pieces, savings)
def test_a_repair_follows_a_page_moved_by_hand_and_changes_no_other_byte(
    tmp_path_factory, names, parts, saving
):
    wiki = Wiki(tmp_path_factory.mktemp("fixed"))
    parts = [part for part in parts if "unused" not in part[0] and "href" not in part[0]]
    now = [names[0], f"moved/{posixpath.basename(names[1])}", names[2]]
    lay(wiki.folder, rendered(now, [([], saving)] * 3))
    wiki.file(f"{names[0]}.md", render(names[0], names, parts, saving))
    wiki.fix()
    assert text(wiki, f"{names[0]}.md").encode() == render(names[0], now, parts, saving)
    assert wiki.findings() == []
    assert wiki.fix().changes == []


@few
@given(st.permutations(NAMES[:-1]), st.lists(st.tuples(pieces, savings), min_size=3, max_size=3))
def test_an_import_adds_frontmatter_converts_wikilinks_and_changes_no_other_byte(
    tmp_path_factory, names, pages
):
    scratch = tmp_path_factory.mktemp("imported")
    wiki, before, after = Wiki(scratch / "workspace"), {}, {}
    for name, (parts, saving) in zip(names, pages, strict=False):
        wikilink, standard = (f"[[{names[0]}|it]]", 0), ("[it]({way})", 0)
        before[f"{name}.md"] = render(name, names, [wikilink, *parts], saving, "# T\n")
        head = "---\ntype: Note\n---\n# T\n"
        after[f"{name}.md"] = render(name, names, [standard, *parts], saving, head)
    assert wiki.import_folder(lay(scratch / "vault", before), into=".").unresolved == []
    assert contents(wiki.folder).items() >= after.items()
    assert contents(scratch / "vault") == before


def test_a_move_mends_fields_bare_paths_wikilinks_and_paths_out_of_the_wiki(wiki):
    wiki.file("index.md", "---\nx-okfh-wikilinks: true\n---\n")
    source, _ = wiki.source()
    wiki.page(
        "references/old", "# Citations\n[raw](../../raw/sources/s1.md) [gone](gone.md) [up](#top)"
    )
    wiki.page("topics/a", "[[old]] [[old#Top|it]] references/old.md\n\n`references/old.md`")
    fields = "é: 😀\nsources:\n  - {resource: '../references/old.md', title: ../references/old.md}"
    wiki.page("topics/b", fields=f"{fields}\n  - A talk\nsuperseded_by: /references/old.md")
    assert wiki.move("wiki/references/old.md", "references/2026/new one").unresolved == []
    assert "[raw](../../../raw/sources/s1.md) [gone](../gone.md) [up](#top)" in text(
        wiki, "references/2026/new one.md"
    )
    assert text(wiki, "topics/a.md").endswith(
        "[[new one]] [[new one#Top|it]] references/2026/new%20one.md\n\n`references/old.md`\n"
    )
    assert (
        "{resource: '../references/2026/new%20one.md', title: ../references/old.md}\n"
        "  - A talk\nsuperseded_by: /references/2026/new%20one.md\n"
    ) in text(wiki, "topics/b.md")
    affected = wiki.retract(source, dry_run=True).affected_pages
    assert len(affected) == 3


def test_a_new_name_does_not_capture_the_wikilinks_of_another_page(wiki):
    wiki.file("index.md", "---\nx-okfh-wikilinks: true\n---\n")
    for id_, body in (("x/y/plan", ""), ("z/draft", ""), ("z/a", "[[plan]]")):
        wiki.page(id_, body)
    wiki.move("z/draft", "z/plan")
    assert wiki.edges() == [("z/a", "x/y/plan", "link")]


def test_a_folder_moves_with_its_index_and_attachments(wiki):
    wiki.page("a", "[all](old/) ![p](old/p.png)")
    wiki.page("old/b", "![p](p.png) [a](../a.md)").chmod(0o640)
    lay(wiki.folder, {"old/p.png": b"\x89", "old/index.md": "[b](b.md)"})
    assert len(wiki.move("old", "deep/new").moved) == 3
    assert "[all](deep/new/) ![p](deep/new/p.png)" in text(wiki, "a.md")
    assert "![p](p.png) [a](../../a.md)" in text(wiki, "deep/new/b.md")
    assert (wiki.folder / "deep/new/b.md").stat().st_mode & 0o777 == 0o640
    assert not (wiki.folder / "old").exists()
    wiki.move("deep/new/p.png", "pictures/")
    wiki.move("a", "A")
    assert wiki.findings() == []


@pytest.mark.parametrize(
    ("source", "target", "code"),
    [
        ("nothing", "x", "TARGET_NOT_FOUND"),
        ("a", "B", "MOVE_TARGET_EXISTS"),
        ("a", "a", "INVALID_MOVE"),
        ("a", " ", "INVALID_MOVE"),
        ("a", "../outside", "INVALID_MOVE"),
        ("a", ".hidden/a", "INVALID_MOVE"),
        ("a", "topics/index", "INVALID_MOVE"),
        ("a", "b.md/a", "INVALID_MOVE"),
        ("a", "linked/a", "INVALID_MOVE"),
        ("a", "x" * 300, "INVALID_MOVE"),
        ("index", "x", "INVALID_MOVE"),
        ("references", "references/inner", "INVALID_MOVE"),
        ("references/r", "topics/r", "MOVE_BREAKS_CITATION"),
        ("references", "summaries", "MOVE_BREAKS_CITATION"),
    ],
)
def test_a_move_that_would_lose_something_is_refused(wiki, tmp_path, source, target, code):
    wiki.page("references/r", fields=f"okfh:\n  source_id: {wiki.source()[0]}")
    wiki.page("a", "As [it](references/r.md) says.")
    wiki.page("b")
    before = contents(wiki.folder)
    (wiki.folder / "linked").symlink_to(wiki.root / "raw")
    assert refusal(wiki.move, source, target) == code
    assert contents(wiki.folder) == before


def test_a_page_that_does_not_parse_is_never_written_to(wiki):
    wiki.page("a")
    bad = {"bad.md": BAD_YAML.encode(), "latin.md": b"caf\xe9 [a](a.md)"}
    lay(wiki.folder, bad)
    assert [n.path for n in wiki.move("a", "x/a").unresolved] == ["wiki/bad.md", "wiki/latin.md"]
    wiki.fix()
    assert contents(wiki.folder).items() >= bad.items()


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("Text", '---\ntype: Topic\ntitle: "a"\n---\nText'),
        ("\ufeff# A\r\n", "\ufeff---\r\ntype: Topic\r\n---\r\n# A\r\n"),
        ("---\n---\n# A", "---\ntype: Topic\n---\n# A"),
        ("---\n  title: 1.10 # x\n---\n", "---\n  type: Topic\n  title: 1.10 # x\n---\n"),
        ("---\ntype: [book]\n---\n# A", "---\ntype: Topic\nx-okfh-type: [book]\n---\n# A"),
    ],
)
def test_a_repair_adds_a_type_and_drops_nothing(wiki, before, after):
    wiki.file("topics/a.md", before)
    wiki.fix()
    assert text(wiki, "topics/a.md") == after
    assert wiki.findings() == []


def test_a_repair_completes_the_indexes_and_keeps_what_people_wrote_in_them(wiki):
    head = "# Mine\r\n\r\nSee [this](lost.md).\r\n\r\n"
    nested = "* [Parent](gone.md)\r\n  * child\r\n"
    index = f"{head}{nested}* [Gone](gone.md) - a remark\r\n* [Kept](kept.md)"
    page = "---\ntype: Topic\ntitle: '{}'\ndescription: Secret\n---\n"
    lay(wiki.folder, {"t/index.md": index, "t/kept.md": page, "t/a b.md": page.format("<i>[1]")})
    lay(wiki.folder, {"u/v/c.md": page.format("C"), "w/index.md": "```\n", "w/d.md": page})
    done = wiki.fix()
    entry = "* [\\<i\\>\\[1\\]](a%20b.md)\r\n"
    assert text(wiki, "t/index.md") == f"{head}{nested}* [Kept](kept.md)\r\n{entry}"
    assert text(wiki, "u/index.md") == "# u\n\n- [v](v/index.md)\n"
    assert [(n.code, n.path) for n in done.unresolved] == [("INDEX_NOT_UPDATED", "wiki/w/index.md")]
    assert list(contents(wiki.root / ".okfh/backups").values()) == [index.encode()]


def test_a_folder_that_cannot_be_read_is_not_taken_for_gone(wiki, monkeypatch):
    def scandir(path, real=os.scandir):
        if str(path).endswith("locked"):
            raise PermissionError(13, "Permission denied")
        return real(path)

    wiki.page("locked/a", "[b](../b.md)")
    wiki.page("b")
    monkeypatch.setattr(os, "scandir", scandir)
    assert wiki.fix().changes == []
    assert [notice.path for notice in wiki.move("b", "c").unresolved] == ["wiki/locked"]


def test_a_repair_does_not_guess(wiki):
    body = "[](twin.md) [](/references/ferry.md) [](/gone/r.md) [](/gone/a.md) [](TOPICS/Ferry.md)"
    for id_ in ("x/twin", "y/twin", "topics/ferry", "references/r"):
        wiki.page(id_)
    wiki.page("a", body)
    wiki.file("flow.md", "---\n{title: A}\n---\n")
    done = wiki.fix()
    assert [(edit.before, edit.after) for edit in done.changes] == [
        ("TOPICS/Ferry.md", "topics/ferry.md")
    ]
    assert codes(done.unresolved) == ["FRONTMATTER_NOT_MENDED"]


@pytest.mark.parametrize(
    ("wikilink", "standard"),
    [
        ("[[team plan]]", "[team plan](../Work/Team%20plan.md)"),
        ("[[Team plan#Q&A: why?|*why*]]", "[*why*](../Work/Team%20plan.md#qa-why)"),
        ("[[Team plan#^a1]]", "[Team plan > ^a1](../Work/Team%20plan.md#^a1)"),
        ("[[#Top]]", "[Top](#top)"),
        ("[[The plan]]", "[The plan](../Work/Team%20plan.md)"),
        ("[[Work/Twin]] [[Twin]]", "[Work/Twin](../Work/Twin.md) [Twin](Twin.md)"),
        ("![[Team plan]]", "[Team plan](../Work/Team%20plan.md)"),
        ("![[p.png]] ![[d.pdf#page=3]]", "![](../f/p.png) [d.pdf > page=3](../f/d.pdf#page=3)"),
        ("| a |\n|-|\n| ![[p.png\\|20]] |", "| a |\n|-|\n| ![20](../f/p.png) |"),
        ("[x](Team%20plan.md) [y](/f/p.png)", "[x](../Work/Team%20plan.md) [y](/vault/f/p.png)"),
        ("[x](../Work/Twin) [y](../Work/)", "[x](../Work/Twin.md) [y](../Work/overview.md)"),
    ],
)
def test_an_import_reads_links_as_an_editor_does(wiki, tmp_path, wikilink, standard):
    files = dict.fromkeys(["f/p.png", "f/d.pdf", "Work/Twin.md", "Home/Twin.md"], "")
    files["Work/Team plan.md"] = "---\naliases: [The plan]\n---\n## Q&A: why?\n"
    files |= {"Work/index.md": "Welcome", "Home/a.md": f"# Top\n\n{wikilink}"}
    assert wiki.import_folder(lay(tmp_path / "vault", files)).unresolved == []
    assert text(wiki, "vault/Home/a.md").endswith(f"# Top\n\n{standard}")
    assert wiki.findings() == []
    for token in MarkdownIt().enable("table").parse(standard):
        for span in token.children or ():
            way = unquote(span.attrs.get("href", "").partition("#")[0])
            assert (wiki.folder / "vault/Home" / way).exists() or way.startswith("/")


def test_an_untidy_vault_imports_without_blocking_and_all_that_is_left_is_reported(tmp_path):
    wiki = Wiki(tmp_path / "workspace")
    files = {
        "Template.md": "---\ndate: {{date}}\n---\nHeron",
        "Rule.md": "---\nEgret",
        "Latin.md": b"caf\xe9",
        "a.markdown": "[[Nowhere]] [[Twin]] [out](../x.md) `[[code]]` [[a]]",
        "x/Twin.md": "---\nokfh:\n  source_id: src_20200101_0001\n---\n",
        "y/Twin.md": "",
        "index.md": "Stork",
        ".obsidian/app.json": "{}",
        "node_modules/p/README.md": "",
    }
    vault = lay(tmp_path / "vault", files)
    (vault / "link.md").symlink_to(wiki.root / "okfh.config.yaml")
    done = wiki.import_folder(vault)
    assert sorted(codes(done.unresolved)) == [
        "FILE_NOT_IMPORTED",
        *["FRONTMATTER_KEPT_AS_TEXT"] * 2,
        "LINK_AMBIGUOUS",
        *["LINK_UNRESOLVED"] * 2,
        "PAGE_NOT_CONVERTED",
        "SOURCE_NOT_IMPORTED",
    ]
    assert (done.pages, done.attachments) == (7, 0)
    assert text(wiki, "vault/Template.md").endswith("---\n```yaml\ndate: {{date}}\n```\nHeron")
    assert text(wiki, "vault/a.md").endswith("(x/Twin.md) [out](../x.md) `[[code]]` [a](a.md)")
    assert [wiki.served(bird) for bird in ("heron", "egret", "stork")] == [
        ["vault/Template"],
        ["vault/Rule"],
        ["vault/overview"],
    ]


def test_a_bundle_keeps_its_indexes_and_a_second_import_replaces_nothing(wiki, tmp_path):
    page = "---\ntype: Table\n---\n"
    files = {"index.md": "- [A](a.md)\n- [B](b.md)\n", "log.md": "# Log", "a.md": page}
    bundle = lay(tmp_path / "bundle", files | {"b.md": page})
    wiki.import_folder(bundle, into="wiki/in/here/")
    assert contents(wiki.folder / "in/here") == contents(bundle)
    wiki.file("in/here/a.md", f"{page}Mine")
    before = contents(wiki.folder)
    again = wiki.import_folder(bundle, into="in/here")
    assert (again.already_present, codes(again.unresolved)) == (3, ["IMPORT_CONFLICT"])
    assert contents(wiki.folder) == before


def test_the_pages_of_another_workspace_stay_sealed_until_their_sources_are_here(wiki, tmp_path):
    other = Wiki(tmp_path / "other")
    other.page("references/r", fields=f"okfh:\n  source_id: {other.source()[0]}")
    other.page("a", "Herons, as [it](references/r.md) says.")
    assert "SOURCE_NOT_IMPORTED" in codes(wiki.import_folder(other.root).unresolved)
    assert wiki.served("herons") == []
    wiki.source()
    assert wiki.served("herons") == ["a"]


def test_an_import_that_makes_no_sense_is_refused(wiki, tmp_path):
    other = Wiki(tmp_path / "other")
    other.page("a", fields=f"sources: [{other.source('Theirs.')[0]}]")
    wiki.source("Ours.")
    assert refusal(wiki.import_folder, other.root) == "IMPORT_SOURCE_CLASH"
    assert refusal(wiki.import_folder, other.root, into="../raw") == "INVALID_TARGET"
    assert refusal(wiki.import_folder, tmp_path) == "IMPORT_OVERLAPS_WIKI"
    assert refusal(wiki.import_folder, tmp_path / "none") == "IMPORT_INPUT_NOT_FOUND"
    assert refusal(wiki.import_folder, lay(tmp_path / "pdfs", {"a.pdf": ""})) == "IMPORT_EMPTY"


OPERATIONS = {
    "move": lambda wiki, **options: wiki.move("x", "y/z", **options),
    "fix": lambda wiki, **options: wiki.fix(**options),
    "import": lambda wiki, **options: wiki.import_folder(wiki.root / "vault", **options),
}


def untidy(root):
    wiki = Wiki(root)
    wiki.page("x/a", "[b](../b.md) [c](c.md)")
    lay(wiki.folder, {"b.md": "[a](x/a.md) [c](c.md)", "x/c.md": ""})
    lay(root / "vault", {"n.md": "![[p.png]]", "p.png": ""})
    return wiki


def dies_at(step, action):
    """Run it in a child, which vanishes just before its nth change to a folder."""
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 9
    steps = itertools.count()
    for name in ("rename", "replace", "unlink", "rmdir"):
        real = getattr(os, name)
        setattr(
            os, name, lambda *a, f=real, **k: os._exit(9) if next(steps) == step else f(*a, **k)
        )
    try:
        action()
    finally:
        os._exit(0)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("name", OPERATIONS)
def test_a_command_killed_at_any_step_is_undone_or_finished_by_the_next(tmp_path, name):
    model = untidy(tmp_path / "model")
    before = contents(model.folder)
    planned = OPERATIONS[name](model, dry_run=True)
    assert contents(model.folder) == before
    assert repr(OPERATIONS[name](model)) == repr(planned).replace("run=True", "run=False")
    after, outcomes = contents(model.folder), []
    for step in itertools.count():
        wiki = untidy(tmp_path / str(step))
        if not dies_at(step, lambda wiki=wiki: OPERATIONS[name](wiki)):
            break
        wiki.status()
        outcomes.append([before, after].index(contents(wiki.folder)))
    assert outcomes == sorted(outcomes)
    assert outcomes.count(0) >= 1
    assert outcomes.count(1) >= 4


@pytest.mark.parametrize("meanwhile", ["edit", "delete the cache"])
def test_what_happens_after_a_kill_costs_no_page(tmp_path, monkeypatch, meanwhile):
    wiki = untidy(tmp_path)
    with monkeypatch.context() as patched:
        patched.setattr(journal, "finish_edit", lambda root: [])
        wiki.move("x", "y")
    if meanwhile == "edit":
        wiki.file("b.md", "Typed since.")
        assert wiki.read("y/a").data.links[0].exists
        assert text(wiki, "b.md") == "Typed since."
    else:
        shutil.rmtree(wiki.root / ".okfh/cache")
        assert wiki.read("x/a").data.links[0].exists


def test_a_recorded_plan_reaches_nothing_outside_the_wiki(wiki):
    plan = {"wikiRoot": "wiki", "moves": [["index.md", "../x.md"]], "writes": [["../y.md", None]]}
    lay(wiki.root / ".okfh/cache", {"pending-edit.json": json.dumps(plan), "edit/0": "Planted."})
    wiki.status()
    assert list(wiki.root.glob("*.md")) == []
    assert not (wiki.root / ".okfh/cache/pending-edit.json").exists()


def test_links_gives_both_directions_and_no_words_of_a_sealed_page(wiki):
    source, copy = wiki.source()
    wiki.file("p.png", "")
    wiki.page("a", "[b](b.md) [no](no.md)\n![p](p.png) <https://example.com>")
    wiki.page("b", "[the secret](a.md)", f"sources: [{source}]")
    own = [(link.path, link.exists, link.line) for link in wiki.links("a").data.links]
    assert own == [
        ("wiki/b.md", True, 4),
        (None, False, 4),
        ("wiki/p.png", True, 5),
        (None, None, 5),
    ]
    assert [back.concept_id for back in wiki.links("p.png").data.backlinks] == ["a"]
    assert wiki.links("a").data.backlinks[0].text == "the secret"
    copy.write_text("Altered.")
    assert "secret" not in repr([wiki.links("a"), wiki.links("b")])
    assert codes(wiki.links("b").warnings) == ["PAGE_SEALED"]
    assert wiki.links("b", include_sealed=True).data.links[0].text == "the secret"
