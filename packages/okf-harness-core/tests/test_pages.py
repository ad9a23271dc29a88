"""The page format, as `read`, `check` and `graph` see it."""

import json
import os
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from okf_harness_core import OkfError
from okf_harness_core.documents.page import Conventions
from okf_harness_core.documents.parse import parse_page
from wiki_pages import Wiki, codes

VALID = (
    "---\ntype: Topic\ntitle: Plan\ntags: [a, b]\n---\n\n# One\n\n[b](b.md)\n\n## Two\n\nheron\n"
)


@pytest.fixture
def wiki(tmp_path):
    return Wiki(tmp_path)


def error_of(call, *args, **options):
    with pytest.raises(OkfError) as caught:
        call(*args, **options)
    return caught.value


@pytest.mark.parametrize(
    "saved",
    [VALID.replace("\n", "\r\n"), VALID.replace("\n", "\r"), "\ufeff" + VALID],
    ids=["CRLF", "CR", "BOM"],
)
def test_line_endings_and_a_byte_order_mark_change_nothing(wiki, saved):
    wiki.page("b")
    wiki.page("a").write_bytes(saved.encode())
    page = wiki.read("a").data
    assert (page.metadata.title, page.metadata.type) == ("Plan", "Topic")
    assert page.metadata.tags == ["a", "b"]
    assert [entry.heading for entry in page.outline] == ["One", "Two"]
    assert [(link.concept_id, link.line) for link in page.links] == [("b", 4)]
    assert wiki.findings() == []


def test_one_bad_page_among_fifty_is_named_with_its_line(wiki):
    for number in range(49):
        wiki.page(f"p{number}", "heron [gone](gone.md)" if number == 48 else "heron")
    wiki.page("bad", "heron", "title: *Draft* plan: part 2")
    assert [(i.code, i.path, i.line) for i in wiki.findings()] == [
        ("OKF_INVALID_FRONTMATTER", "wiki/bad.md", 3),
        ("BROKEN_LINK", "wiki/p48.md", 4),
    ]
    assert "wiki/bad.md" in error_of(wiki.evidence, "heron").message
    assert [warning.path for warning in wiki.search("heron").warnings] == ["wiki/bad.md"]


@pytest.mark.parametrize(
    "text", ["---\ntype: A\ntype: B\n---\n", "---\ntype: A\n", "---\n- type\n---\n"]
)
def test_each_copy_of_invalid_frontmatter_is_reported(wiki, text):
    wiki.page("a").write_text(text)
    wiki.page("b").write_text(text)
    assert codes(wiki.findings()) == ["OKF_INVALID_FRONTMATTER"] * 2
    assert wiki.read("a").data.frontmatter.error == "invalid"


def test_values_are_kept_as_written(wiki):
    fields = "title: 1.10\ntimestamp: 2026-01-02T09:00:00Z\nd: 2026-01-02\nt: 12:30\ntags: a, b"
    wiki.page("a", fields=fields)
    page = wiki.read("a").data
    assert (page.metadata.title, page.metadata.tags) == ("1.10", ["a, b"])
    assert page.metadata.timestamp == "2026-01-02T09:00:00Z"
    assert (page.frontmatter.data["d"], page.frontmatter.data["t"]) == ("2026-01-02", "12:30")


@pytest.mark.parametrize("version", [None, "0.2", "0.3"])
def test_readmes_dot_paths_and_a_typed_log_never_block(tmp_path, version):
    wiki = Wiki(tmp_path, version)
    wiki.page("a", "heron")
    for name in ("README.md", "._a.md", ".obsidian/x.md", "topics/readme.md"):
        wiki.file(name, "heron [x](gone.md)")
    assert wiki.findings() == []
    wiki.file("log.md", "---\ntype: Log\n---\nheron")
    assert wiki.check().status == "needs_attention"
    assert wiki.served("heron") == ["a"]
    assert wiki.read("log").data.content.text == "heron"


@pytest.mark.parametrize(
    ("version", "status"),
    [(None, "blocked"), ("0.2", "blocked"), ("0.3", "needs_attention"), ("9.1", "needs_attention")],
)
def test_an_untyped_file_is_judged_by_the_declared_version(tmp_path, version, status):
    wiki = Wiki(tmp_path, version)
    wiki.page("a", "heron")
    wiki.file("notes.md", "heron")
    report = wiki.check()
    assert (report.status, report.okf_version) == (status, version or "0.1")
    if status != "blocked":
        assert wiki.served("heron") == ["a"]
        assert [warning.path for warning in wiki.evidence("heron").warnings] == ["wiki/notes.md"]


def test_a_page_in_another_encoding_is_reported_and_skipped(wiki):
    wiki.page("valid", "heron \ufffd")
    wiki.page("latin").write_bytes("---\ntype: Topic\n---\nheron café".encode("latin-1"))
    wiki.page("wide").write_bytes("---\ntype: Topic\n---\nheron".encode("utf-16"))
    assert [(i.code, i.line) for i in wiki.findings()] == [
        ("NON_UTF8_PAGE", 4),
        ("NON_UTF8_PAGE", 1),
    ]
    assert wiki.served("heron") == ["valid"]
    assert codes(wiki.evidence("heron").warnings) == ["NON_UTF8_PAGE"] * 2
    assert error_of(wiki.read, "latin").code == "NON_UTF8_TARGET"


def test_a_page_past_the_size_limit_is_reported_unread(wiki):
    os.truncate(wiki.page("huge"), 65 * 1024 * 1024)
    assert codes(wiki.findings()) == ["PAGE_TOO_LARGE"]


def test_dots_are_legal_in_ids(wiki):
    wiki.page("node.js", "event loop")
    assert wiki.served("event loop") == ["node.js"]
    for target in ("node.js", "node.js.md", "/node.js.md", "wiki/node.js.md"):
        assert wiki.read(target).data.target.concept_id == "node.js"


@pytest.mark.parametrize(
    ("target", "code"),
    [
        (" ", "INVALID_TARGET"),
        ("a\\b", "INVALID_TARGET"),
        ("menu.pdf", "NON_MARKDOWN_TARGET"),
        ("../secret", "TARGET_NOT_FOUND"),
        ("linked", "TARGET_NOT_FOUND"),
        ("\udcff", "TARGET_NOT_FOUND"),
    ],
    ids=ascii,
)
def test_only_pages_inside_the_wiki_can_be_read(wiki, target, code):
    (wiki.folder / "linked.md").symlink_to(wiki.write("secret.md", VALID))
    assert error_of(wiki.read, target).code == code


def test_link_syntax_shown_as_code_is_no_link(wiki):
    wiki.file("index.md", "---\nx-okfh-wikilinks: true\n---\n")
    wiki.page("b")
    shown = "[x](gone.md) [[gone]] [b](b.md) references/gone.md"
    blocks = [f"`{shown}`", f"```\n{shown}\n```", f"~~~\n{shown}\n~~~", f"<!-- {shown} -->"]
    wiki.page("a", "\n\n".join([*blocks, "[m](mailto:a@b.md) <a@b.md> [real](lost.md)"]))
    assert [(issue.code, issue.line) for issue in wiki.findings()] == [("BROKEN_LINK", 16)]
    assert wiki.edges() == []
    assert [target.target for target in wiki.graph().missing_targets] == ["lost.md"]


@pytest.mark.parametrize(
    ("name", "link"),
    [
        ("team plan", "[a](team%20plan.md)"),
        ("team plan", "[a](<team plan.md>)"),
        ("f(1)", "[a](f(1).md)"),
        ("b", "[a][ref]\n\n[ref]: b.md 'title'"),
        ("b", "[two\nlines](/t/b.md?plain#top)"),
        ("b", "[a](wiki/t/b.md)"),
        ("100%25", "[a](100%25.md)"),
        (unicodedata.normalize("NFD", "café"), "[a](café.md)"),
    ],
)
def test_every_commonmark_link_resolves(wiki, name, link):
    wiki.page(f"t/{name}")
    wiki.page("t/a", link)
    assert wiki.findings() == []
    assert wiki.edges() == [("t/a", f"t/{name}", "link")]


def test_wikilinks_count_only_where_the_root_index_asks(wiki):
    wiki.page("deep/Team Plan")
    wiki.page("a", "[[team plan|the plan]] and [[gone]]")
    assert (wiki.edges(), wiki.findings()) == ([], [])
    wiki.file("index.md", "---\nx-okfh-wikilinks: true\n---\n")
    assert wiki.edges() == [("a", "deep/Team Plan", "link")]
    assert codes(wiki.findings()) == ["BROKEN_LINK"]


def test_a_missing_anchor_or_image_is_a_finding(wiki):
    wiki.file("here.png", b"")
    wiki.page("v1.2/c", "[folder](../v1.2/) [outside](../../elsewhere.md)")
    wiki.page("b", "# Top\n## Using C#\n## Notes\n## Notes\n<a id='mark'></a>")
    sound = "[1](b.md#using-c) [2](b.md#notes-1) [3](b.md#mark) [4](#own) ![5](here.png)"
    wiki.page("a", f"# Own\n{sound}\n[x](b.md#nope)\n[x](#nope)\n![x](gone.png)")
    assert [(i.code, i.line) for i in wiki.findings()] == [("BROKEN_LINK", n) for n in (6, 7, 8)]


def test_index_pages_exist_and_need_no_frontmatter(wiki):
    wiki.page("a", "[up](/index.md)")
    wiki.file("index.md", "# Wiki\n\n[All](listing/index.md)\n")
    reply = wiki.read("index")
    assert ([link.exists for link in reply.data.index_links], reply.warnings) == ([True], [])
    assert wiki.graph().missing_targets == []


def test_citations_stand_under_a_heading_of_any_level(wiki):
    source, _ = wiki.source()
    entries = f"- [web](https://example.com/a.md)\n- {source}\n- src_20000101_0001\n"
    wiki.page("a", f"# A\n## Citations\n{entries}## After\nsrc_20000101_0002")
    page = wiki.read("a").data
    assert [(c.kind, c.exists) for c in page.citations] == [
        ("external", None),
        ("source", True),
        ("source", False),
    ]
    assert codes(page.citation_issues) == codes(wiki.findings()) == ["BROKEN_CITATION_SOURCE"]


def test_headings_are_those_of_commonmark(wiki):
    fence = "````\n```\n# install first\n````\n"
    wiki.page("a", f"## Setup\n{fence}> # Quoted\n## Using C#\n## Closed ##\nSetext\n---")
    headings = [entry.heading for entry in wiki.read("a").data.outline]
    assert headings == ["Setup", "Using C#", "Closed", "Setext"]
    assert fence in wiki.read("a", section="setup").data.content.text


def test_section_ids_keep_every_script_and_the_older_ids_still_work(wiki):
    wiki.page("a", "# Введение\n# Café\n# हिन्दी\n# Café\n# Café 2")
    ids = [entry.section_id for entry in wiki.read("a").data.outline]
    assert ids == ["введение", "café", "हिन्दी", "café-2", "café-2-2"]
    for old, heading in [("section", "Введение"), ("caf", "Café"), ("section-2", "हिन्दी")]:
        assert wiki.read("a", section_id=old).data.content.text == f"# {heading}\n"


def test_ranges_hold_whole_characters_and_stay_in_the_body(wiki):
    wiki.page("a", "😀é😀")
    parts = [
        wiki.read("a", offset=offset, limit=limit).data.content
        for offset, limit in [(0, 1), (1, 3), (2, 2), (99, 5), (-4, -4)]
    ]
    assert [(part.text, part.start_offset, part.end_offset) for part in parts] == [
        ("😀", 0, 2),
        ("😀é", 0, 3),
        ("é", 2, 3),
        ("", 6, 6),
        ("", 0, 0),
    ]


def test_a_long_page_is_read_in_parts(wiki):
    wiki.page("a", "word " * 30_000)
    content = wiki.read("a").data.content
    assert (content.mode, content.returned_chars, content.truncated) == ("preview", 12_000, True)
    assert error_of(wiki.read, "a", full=True).code == "READ_LIMIT_EXCEEDED"


def test_markup_in_a_title_stays_text_in_the_graph_page(wiki):
    title = "</script><!--<img src=x onerror=alert(1)>"
    wiki.page("a", fields=f"title: '{title}'")
    html = wiki.write_graph().report.html_path.read_text(encoding="utf-8")
    data = html.partition('type="application/json">')[2].partition("</script>")[0]
    assert json.loads(data)["nodes"][0]["title"] == title
    assert "<img" not in html


pieces = st.sampled_from(
    [
        *"#>-`[]()<\n\r\t *!|:^=é😀\0",
        "---\n",
        "\n\n",
        "a.md",
        "type: x\n",
        "# Citations\n",
        "[[",
        "]]",
    ]
)


@given(st.lists(pieces, max_size=40).map("".join).map(str.encode) | st.binary(), st.booleans())
def test_any_bytes_parse_into_sections_that_lie_within_the_body(data, wikilinks):
    page, _ = parse_page("a/b.md", data, Conventions(wikilinks=wikilinks))
    assert all(0 <= s.start < s.text_start <= s.end <= len(page.body) for s in page.sections)
    assert len({section.id for section in page.sections}) == len(page.sections)


def test_a_linked_page_or_folder_is_reported_as_left_out(wiki, tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside")
    (outside / "a.md").write_text("---\ntype: Topic\n---\nheron")
    (wiki.folder / "a.md").symlink_to(outside / "a.md")
    (wiki.folder / "shared").symlink_to(outside)
    for found in (wiki.findings(), wiki.search("heron").warnings, wiki.evidence("heron").warnings):
        assert codes(found) == ["SYMLINK_SKIPPED"] * 2
    assert wiki.found("heron") == []


def test_folders_nested_past_the_limit_are_reported_and_left_out(wiki):
    wiki.page("d/" * 64 + "within", "heron")
    wiki.file("d/" * 65 + "past.md", "---\ntype: Topic\n---\nheron")
    assert codes(wiki.findings()) == ["WORKSPACE_READ_FAILED"]
    assert wiki.found("heron") == ["d/" * 64 + "within"]
