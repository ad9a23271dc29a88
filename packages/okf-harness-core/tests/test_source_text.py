"""The text of sources, and the quotations that are checked against it."""

import shutil
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from okf_harness_core.content import stored
from okf_harness_core.content.convert import Converted
from okf_harness_core.content.wording import Wording
from okf_harness_core.reading.window import window
from source_samples import added, docx, pdf, refusal
from wiki_pages import Wiki, codes

TRUE, FALSE = "the limit is 20 per day", "the limit is 50 per day"


@pytest.fixture
def wiki(tmp_path):
    return Wiki(tmp_path / "w")


@pytest.mark.parametrize(
    ("name", "content", "text"),
    [
        ("a.pdf", pdf("One\nline", "Two"), "<!-- page 1 -->\nOne\nline\n\n<!-- page 2 -->\nTwo\n"),
        ("download", pdf("One"), "<!-- page 1 -->\nOne\n"),
        ("a.DOCX", docx("Café", "会议"), "Café\n\n会议\n"),
        ("a.htm", b"<meta charset=latin1><style>p{}</style><h1>Caf\xe9</h1>", "# Café\n"),
        ("a.html", "10<sup>3</sup> m", "10^3^ m\n"),
        ("a.txt", "\ufeffone\r\ntwo", "one\ntwo"),
        ("a.csv", "план".encode("utf-16"), "план"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_each_format_gives_its_text(wiki, name, content, text):
    assert wiki.source_text(added(wiki, name, content).id).data.content.text == text


@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [
        ("scan.pdf", pdf("", ""), "probably a scan"),
        ("torn.pdf", b"%PDF-1.4 torn", "cannot be read as pdf"),
        ("torn.docx", b"PK torn", "cannot be read as word"),
        ("photo.png", b"\x89PNG\0", "is not a PDF"),
        ("app.html", "<script>draw()</script>", "holds no text"),
        ("deep.html", "Top" + "<div>" * 2000 + "lost", "nested too deeply"),
    ],
    ids=range(6),
)
def test_a_source_without_text_says_why(wiki, name, content, reason):
    error = refusal(wiki.source_text, added(wiki, name, content).id)
    assert error.code == "SOURCE_HAS_NO_TEXT"
    assert reason in error.message


def test_an_altered_copy_gives_no_text_even_from_the_cache(wiki):
    source = added(wiki, "a.pdf", pdf("One", ""))
    assert codes(wiki.source_text(source.id).warnings) == ["PAGES_WITHOUT_TEXT"]
    (wiki.root / source.path).write_bytes(pdf("Two", ""))
    assert refusal(wiki.source_text, source.id).code == "SOURCE_HASH_DRIFT"


@given(st.text("a😀会\n"), st.integers(1, 5))
def test_paging_gives_every_character_once(text, limit):
    parts = [window(text, 0, limit)]
    while parts[-1].truncated:
        parts.append(window(text, parts[-1].end_offset, limit))
    assert "".join(part.text for part in parts) == text
    assert all(part.returned_chars <= max(limit, 2) for part in parts)


@pytest.mark.parametrize(
    ("source", "quotation", "holds"),
    [
        ("“It’s the ﬁrst\nCAFÉ — truly.”", "it's the first cafe\u0301, truly", True),
        ("a well-known infor-\nmation desk", "a wellknown information desk", True),
        ("The [**lim**it](http://a.test/x) is &#50;0", "the limit is 20", True),
        ("one two three four five", "one … three [sic] four [...] five", True),
        ("running is fine", "[R]unning is fine", True),
        ("每日上限是二十次。\n请勿超过", "上限是二十次，请勿", True),
        ("pages 10–20", "pages 10-20", True),
        ("one two three", "three … one", False),
        ("the limit is 200", "the limit is 20", False),
        ("the limit is 2.5", "the limit is 25", False),
        ("the limit is 2.5", "the limit is 2", False),
        ("rooms 1 2 are shut", "rooms 12 are shut", False),
        ("it fell to −5", "it fell to 5", False),
        ("it costs $5 a day", "it costs €5 a day", False),
        ("illegal in most places", "legal in most places", False),
        ("we can't", "we can", False),
        ("यह किताब है", "यह कातिब है", False),
    ],
)
def test_a_quotation_may_differ_in_setting_but_not_in_words(source, quotation, holds):
    assert Wording(Converted("markdown", source)).holds([quotation]) is holds


@given(st.lists(st.text("abéж019", min_size=1), min_size=1), st.integers(0, 9), st.integers(1, 9))
def test_any_run_of_a_sources_words_is_a_quotation_from_it(words, start, length):
    quotation = " ".join(words[start : start + length])
    assert Wording(Converted("text", "\n".join(words))).holds([quotation])


@pytest.mark.parametrize(
    ("body", "fields"),
    [
        ("> WORDS\n>\n> — [Terms](/references/terms.md)", ""),
        ("> WORDS [Terms](references/terms.md)", ""),
        ("> WORDS\n\n— ID", ""),
        ("[The terms](/references/terms.md) say:\n\n> WORDS", ""),
        ("- It says “WORDS” (ID).", ""),
        ('It says "WORDS" ([copy](../PATH)).', ""),
        ('It says "WORDS".[^t]\n\n[^t]: [Terms](/references/terms.md)', ""),
        ("> WORDS[^t]", "sources:\n  - id: t\n    resource: /references/terms.md"),
        ('> "WORDS."', "okfh:\n  sources: [ID]"),
        ("It says\n«WORDS».", "okfh:\n  source_id: ID"),
        ("> WORDS", "okfh:\n  source_id: ID"),
    ],
)
def test_an_attributed_quotation_must_be_in_its_source(wiki, body, fields):
    id_, copy = wiki.source(f"As agreed, {TRUE}.")
    wiki.page("references/terms", "", f"okfh:\n  source_id: {id_}")
    body = body.replace("ID", id_).replace("PATH", copy.relative_to(wiki.root).as_posix())
    wiki.page("a", body.replace("WORDS", TRUE), fields.replace("ID", id_))
    assert wiki.findings() == []
    page = wiki.page("a", body.replace("WORDS", FALSE), fields.replace("ID", id_))
    (finding,) = wiki.findings()
    assert (finding.code, finding.path) == ("QUOTATION_NOT_IN_SOURCE", "wiki/a.md")
    assert FALSE in page.read_text("utf-8").split("\n")[finding.line - 1]


def test_what_is_not_attributed_to_a_source_is_not_checked(wiki):
    id_, _ = wiki.source(TRUE)
    paragraphs = [
        f"> [!NOTE]\n> {FALSE}",
        f"> **Warning:** {FALSE}",
        f"> {FALSE}\n> — Ada, in conversation",
        f"> {FALSE} ([a blog](https://blog.test/))",
        f'The "fair use" rule and `x = "{FALSE}"` ({id_}).',
        f'["{FALSE}"](/references/terms.md)',
        f'```\n> "{FALSE}" {id_}\n```',
    ]
    wiki.page("a", f'Ada thinks "{FALSE}".\n\n> In short, {FALSE}', f"okfh:\n  sources: [{id_}]")
    wiki.page("references/terms", "\n\nNext.\n\n".join(paragraphs), f"okfh:\n  source_id: {id_}")
    assert wiki.findings() == []


def test_a_verdict_is_worked_out_once_and_is_the_same_without_the_cache(wiki, monkeypatch):
    source = added(wiki, "terms.pdf", pdf("Terms\nthe limit is\n- 1 -", "Terms\n20 per day\n- 2 -"))
    wiki.page(
        "references/terms", f"> {TRUE}\n\nAnd\n\n> {FALSE}", f"okfh:\n  source_id: {source.id}"
    )
    (finding,) = wiki.findings()
    with monkeypatch.context() as patch:
        patch.delattr(stored, "text_of")
        assert wiki.findings() == [finding]
    for cached in (wiki.root / ".okfh/cache/content").glob("*/*"):
        cached.write_bytes(b"torn")
    assert wiki.findings() == [finding]
    shutil.rmtree(wiki.root / ".okfh/cache")
    assert wiki.findings() == [finding]


def test_a_quotation_that_cannot_be_looked_up_is_named_but_is_no_finding(wiki, monkeypatch):
    for name, content in (("scan", pdf("")), ("typed", pdf(TRUE))):
        source = added(wiki, f"{name}.pdf", content)
        wiki.page(f"references/{name}", f"> {FALSE}", f"okfh:\n  source_id: {source.id}")
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "pypdfium2", None)
        assert refusal(wiki.source_text, source.id).code == "CONVERTER_MISSING"
        report = wiki.check()
        assert (report.status, len(report.unverified_quotations)) == ("ready", 2)
    assert [n.path for n in wiki.check().unverified_quotations] == ["wiki/references/scan.md"]
    assert codes(wiki.findings()) == ["QUOTATION_NOT_IN_SOURCE"]
