"""Search, abstention and excerpts."""

import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from okf_harness_core.documents.page import Conventions
from okf_harness_core.documents.parse import parse_page
from okf_harness_core.reading.evidence import WRITE_BACK_OFFER
from okf_harness_core.text.passages import GAP, Excerpter
from okf_harness_core.text.query import parse_query
from okf_harness_core.text.ranking import Ranker
from wiki_pages import Wiki, codes

FILLER = "Nothing of note is said in this sentence. "

PAGES = {
    "zh": "下周开始迁移数据库备份",
    "ja": "来月から倉庫を移転します。あたらしいサーバーをつかう",
    "ko": "백업은 금요일에 실행된다",
    "seoul": "서울에서 회의를 열었다",
    "company": "회사 소개",
    "th": "ฉันชอบกินข้าวผัดที่ตลาด",
    "book": "यह किताब अच्छी है",
    "talk": "वह बात करता है",
    "mixed": "先运行sync-job再重启",
    "rota": "The on-call rota changes on Mondays.",
    "disk": "Disks write 50 MB/s through a std::vector in C++.",
    "quote": "Do NOT leave a quote unclosed.",
    "first": "Use 3.12.4 for OPS-2207 with @acme/ui and etc/app.toml.",
    "second": "Use 3.4.12 for OPS-2208.",
    "invoices": "Invoices are archived after ninety days.",
    "policies": "Our backups follow three policies.",
    "cafe": unicodedata.normalize("NFD", "The café in Łódź"),
    "de": "Die Häuser werden von den Nachbarn gestrichen.",
    "es": "Las facturas de los clientes se archivan cada mes.",
    "ru": "Резервные копии хранятся в подвале.",
    "go": "We like Go. What a language.",
    "send": "Send an e-mail.",
}


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    wiki = Wiki(tmp_path_factory.mktemp("library"))
    for number, text in enumerate(PAGES.values()):
        wiki.page(f"topics/p{number}x", text)
    return wiki


def names(ids):
    return [list(PAGES)[int(id_[len("topics/p") : -1])] for id_ in ids]


@pytest.fixture
def wiki(tmp_path):
    return Wiki(tmp_path)


@pytest.mark.parametrize(
    ("question", "page"),
    [
        ("备份", "zh"),
        ("数据库什么时候迁移？", "zh"),
        ("倉庫", "ja"),
        ("サーバー", "ja"),
        ("あたらしい", "ja"),
        ("백업", "ko"),
        ("백업은 언제 실행되나요?", "ko"),
        ("서울 회의", "seoul"),
        ("ข้าวผัด ตลาด", "th"),
        ("किताब", "book"),
        ("sync-job", "mixed"),
        ("backup policy", "policies"),
        ("cafe", "cafe"),
        ("CAFÉ lodz", "cafe"),
        ("Wer streicht das Haus des Nachbarn?", "de"),
        ("¿Cuándo se archiva una factura?", "es"),
        ("Где хранится резервная копия?", "ru"),
        ("What is Go?", "go"),
        ("email", "send"),
    ],
)
def test_a_word_is_found_in_any_script_and_inflection_and_nowhere_else(library, question, page):
    assert names(library.served(question)) == [page]


@pytest.mark.parametrize(
    ("question", "page"),
    [
        ("what's the on-call rota?", "rota"),
        ("50 MB/s", "disk"),
        ("std::vector", "disk"),
        ("C++", "disk"),
        ('an "unclosed quote', "quote"),
        ("NOT", "quote"),
        ("*", None),
        ("", None),
        ("\udcff\0 path:\udcff", None),
    ],
    ids=ascii,
)
def test_punctuation_is_not_query_syntax(library, question, page):
    assert names(library.served(question)[:1]) == ([page] if page else [])


@pytest.mark.parametrize("shape", ["{}", '"{}"'])
@pytest.mark.parametrize("identifier", ["3.12.4", "OPS-2207", "@acme/ui", "etc/app.toml"])
def test_the_page_with_an_identifier_comes_first(library, identifier, shape):
    question = shape.format(identifier)
    assert names(library.served(question))[0] == names(library.found(question))[0] == "first"


@pytest.mark.parametrize(
    ("question", "page"),
    [
        ("Could you remind me how long we wait before archiving an invoice?", "invoices"),
        (
            "I am drafting slides for tomorrow's board meeting. When are invoices archived?",
            "invoices",
        ),
        ("Did anybody escalate OPS-2207 to the vendor yesterday afternoon?", "first"),
        ("hey, do you know who is on the rota?", "rota"),
    ],
)
def test_a_conversational_question_is_answered(library, question, page):
    assert names(library.served(question))[0] == page


def test_a_question_is_understood_in_a_language_that_no_page_has_shown(wiki):
    wiki.page("a", "Rechnungen: neunzig Tage.")
    assert wiki.served("Was ist mit den Rechnungen, die wir haben?") == ["a"]


def test_a_question_that_names_a_pages_subject_may_word_the_rest_freely(wiki):
    wiki.page("a", "Children travel free.", "title: Island ferry")
    wiki.page("b", "The café is next to the ferry.")
    assert wiki.served("Do kids pay on the ferry?")[0] == "a"


def test_a_wiki_of_one_page_answers(wiki):
    wiki.page("a", PAGES["invoices"])
    assert wiki.served("Could you remind me how long we wait before archiving an invoice?") == ["a"]


@pytest.mark.parametrize(
    "question",
    [
        "what is the capital of Mongolia?",
        "wiki",
        "OPS-9999",
        "How many days does a passport renewal take?",
        "下周的天气怎么样，会不会下雨？",
    ],
)
def test_a_question_that_the_wiki_does_not_cover_gets_no_evidence(library, question):
    result = library.evidence(question).data
    assert (result.evidence, result.candidates, codes(result.limits)) == ([], [], ["NO_MATCHES"])
    assert WRITE_BACK_OFFER in result.guidance


def test_rare_words_and_titles_outrank_common_words_and_bodies(wiki):
    for number in range(5):
        wiki.page(f"common{number}", "report report report")
    wiki.page("body", "one heron")
    wiki.page("titled", "one bird", "title: Grey heron")
    assert wiki.found("heron report")[:2] == ["titled", "body"]


def test_the_root_index_lends_its_link_text_to_a_page(wiki):
    wiki.page("ferry", "It leaves at six.")
    assert wiki.found("crossing") == []
    wiki.file("index.md", "[Crossing times](ferry.md)")
    (hit,) = wiki.search("crossing").data.results
    assert (hit.index_mentioned, hit.matched_fields) == (True, ["index"])


def test_filters_work_alone_quoted_and_under_another_root(tmp_path):
    wiki = Wiki(tmp_path, folder="kb")
    wiki.page("a/one", "heron", "tags: Été")
    wiki.page("b/two").write_text("---\ntype: BigQuery Table\n---\nheron")
    for query in ("tag:ete", "path:a", "path:kb/a/", "heron type:x type:topic"):
        assert wiki.found(query) == wiki.served(query) == ["a/one"]
    assert wiki.found('type:"bigquery table"') == ["b/two"]
    assert wiki.found("zeppelin tag:ete") == []


def test_a_word_deep_in_a_huge_page_is_found_and_excerpted(wiki):
    wiki.page("a", f"{FILLER * 6000}The code is tangerine. {FILLER * 100}")
    excerpt = wiki.excerpt("tangerine")
    assert "The code is tangerine." in excerpt
    assert len(excerpt) <= 3000


def test_text_above_the_first_heading_can_be_the_excerpt(wiki):
    wiki.page("a", "The code is tangerine.\n\n# See also\n\nOther pages.")
    assert wiki.excerpt("tangerine") == "The code is tangerine.\n\n"


def test_a_matching_subsection_comes_without_its_parent(wiki):
    wiki.page("a", "# Parent\nIntro.\n## Other\nNo.\n## Child\nThe code is tangerine.")
    (item,) = wiki.evidence("tangerine").data.evidence
    assert (item.excerpt, item.range.mode) == ("## Child\nThe code is tangerine.\n", "section")


def test_an_answer_in_two_sections_comes_without_what_lies_between(wiki):
    wiki.page("a", f"# A\nHerons nest here.\n# B\n{FILLER * 20}\n# C\nEgrets winter there.")
    (item,) = wiki.evidence("herons and egrets").data.evidence
    assert item.excerpt == f"# A\nHerons nest here.\n{GAP}# C\nEgrets winter there.\n"
    assert (len(item.passages), item.range.returned_chars) == (2, len(item.excerpt))


def test_a_small_budget_keeps_the_sentence_that_matches_and_a_cue_reads_on(wiki):
    wiki.page("it's", f"# A\n{FILLER * 30}The code is tangerine. Next comes this. {FILLER * 30}")
    result = wiki.evidence("tangerine", max_chars=30).data
    (item,) = result.evidence
    (cue,) = item.continuation_cues
    assert (item.excerpt, codes(result.limits)) == (
        "The code is tangerine. ",
        ["EVIDENCE_TRUNCATED"],
    )
    assert wiki.read(cue.target, offset=cue.offset, limit=4).data.content.text == "Next"
    assert cue.command.endswith("-- 'it'\\''s'")


words = st.sampled_from(
    ["heron ", "egret. ", "x" * 30, "😀", "\n", "\n\n", "\n# H\n", "\n## heron\n"]
)


@given(st.lists(words, max_size=30).map("".join), st.integers(0, 80))
def test_an_excerpt_is_ordered_parts_of_the_body_within_its_allowance(body, allowance):
    page, _ = parse_page("a.md", body.encode(), Conventions())
    ranker = Ranker(parse_query("heron egret", []), [1, 1], 5, 10)
    excerpt = Excerpter(page, "english", ranker).excerpt(allowance)
    ends = [point for span in excerpt.spans for point in span]
    assert ends == sorted(ends)
    assert ends[-1] <= len(body)
    assert len(excerpt.text(body).encode("utf-16-le")) // 2 <= allowance
    assert excerpt.rest is None or not any(a <= excerpt.rest < b for a, b in excerpt.spans)


@given(st.text(max_size=30))
def test_any_text_is_a_valid_question(library, question):
    assert library.evidence(question).data.question == question


@pytest.mark.parametrize(
    ("page", "question"),
    [
        ("invoices", "hmm, my accountant rang about an invoice yesterday and I forgot the rule"),
        ("rota", "any idea when the rota flips for my team?"),
        ("zh", "麻烦帮我查一下，你还记得备份是几点吗"),
    ],
)
def test_a_small_wiki_answers_a_question_put_in_the_askers_own_words(library, page, question):
    assert library.served(question)[0] == f"topics/p{list(PAGES).index(page)}x"


def test_a_word_that_no_page_holds_finds_the_compounds_that_start_or_end_with_it(wiki):
    wiki.page("a", "Die Reisekostenabrechnung ist bis zum Freitag fällig.", "lang: de")
    wiki.page("b", "Die Urlaubsanträge gehen an die Leitung.", "lang: de")
    wiki.page("c", "The carpet is red.")
    assert wiki.served("Wann muss ich die Abrechnung abgeben?") == ["a"]
    assert (wiki.served("Urlaub"), wiki.found("carp")) == (["b"], [])
