"""Seals, revisions, and the trust and lifecycle fields."""

import pytest

from okf_harness_core import to_wire
from okf_harness_core.reading.evidence import WRITE_BACK_OFFER
from wiki_pages import Wiki, codes


@pytest.fixture
def wiki(tmp_path):
    return Wiki(tmp_path, "0.3")


@pytest.mark.parametrize("damage", ["SOURCE_HASH_DRIFT", "SOURCE_MISSING"])
def test_a_damaged_source_seals_all_that_rests_on_it_at_any_distance(wiki, damage):
    source, copy = wiki.source()
    resting = {
        "references/r": ("", f"okfh:\n  source_id: {source}"),
        "t/listed": ("", f"okfh:\n  sources: {source}"),
        "t/in-prose": ("", f"okfh:\n  sources: {source} (page 2)"),
        "t/owner": ("", f"okfh:\n  source_id: {source}"),
        "t/by-id": (f"## Citations\n- `{source}`", ""),
        "t/bare": ("See ../references/r.md for more.", ""),
        "t/linked": ("[r](/references/r.md)", ""),
        "t/second": ("# Citations\n[t](linked.md) [back](third.md)", ""),
        "t/third": ("", "sources:\n  - resource: t/second.md"),
        "t/footnote": ("Claim.[^1]\n\n[^1]: [t](third.md)", ""),
        "t/dotted": ("", f"okfh.sources: [{source}]"),
        "t/entries": ("", f"okfh:\n  sources:\n    - id: {source}"),
        "t/by-concept": ("", "sources: [references/r]"),
        "t/bracketed": ("A claim [../references/r.md].", ""),
        "t/quoted": ("From “references/r.md”.", ""),
        "t/raw-inline": ("See [the copy](../../raw/sources/s1.md).", ""),
        "t/raw-field": ("", "resource: raw/sources/s1.md"),
        "t/raw-link": ("# Citations\n[copy](../../raw/sources/s1.md)", ""),
    }
    for id_, (body, fields) in resting.items():
        wiki.page(id_, f"heron\n\n{body}", fields)
    wiki.page("t/mentions", "heron, see [t](linked.md)")
    assert (wiki.findings(), wiki.evidence("heron").data.seals) == ([], [])

    copy.unlink() if damage == "SOURCE_MISSING" else copy.write_text("B source.")
    (seal,) = wiki.evidence("heron").data.seals
    assert (seal.code, seal.source_id, seal.sealed) == (damage, source, sorted(resting))
    assert wiki.served("heron") == wiki.found("heron") == ["t/mentions"]


@pytest.fixture
def sealed(wiki):
    source, copy = wiki.source()
    fields = f"description: It is twenty.\nokfh:\n  sources: [{source}]"
    wiki.page("limits", "## Twenty\nThe upload limit is twenty per tenant.", fields)
    wiki.page("other", "A speed limit.")
    copy.write_text("Altered.")
    return wiki


def test_evidence_is_withheld_and_no_weak_match_stands_in(sealed):
    result = sealed.evidence("What is the upload limit per tenant?").data
    assert (result.evidence, result.candidates, result.limits) == ([], [], [])
    assert WRITE_BACK_OFFER not in result.guidance
    assert codes(sealed.evidence("zeppelin").data.limits) == ["NO_MATCHES"]


def test_read_and_search_honour_seals_unless_asked_for_a_repair(sealed):
    for reply in (sealed.read("limits", full=True), sealed.search("upload")):
        assert codes(reply.warnings) == ["PAGE_SEALED"]
        assert "twenty" not in str(to_wire(reply)).lower()
    for reply in (
        sealed.read("limits", include_sealed=True),
        sealed.search("upload", include_sealed=True),
    ):
        assert codes(reply.warnings) == ["PAGE_SEALED"]
        assert "twenty" in str(to_wire(reply))


def test_the_page_of_an_unregistered_source_is_sealed_with_its_citers(wiki):
    wiki.page("references/r", "heron", "okfh:\n  source_id: src_20000101_0001")
    wiki.page("a", "heron [r](references/r.md)")
    (seal,) = wiki.evidence("heron").data.seals
    assert (seal.code, seal.sealed) == ("REFERENCE_SOURCE_MISSING", ["a", "references/r"])


@pytest.mark.parametrize(
    ("path", "code"),
    [(".okfh/manifest.jsonl", "MANIFEST_INVALID"), ("okfh.config.yaml", "CONFIG_INVALID")],
)
def test_a_bad_manifest_or_config_seals_everything(wiki, path, code):
    wiki.page("a", "heron")
    wiki.write(path, "{}\n")
    result = wiki.evidence("zeppelin").data
    assert ([(s.code, s.sealed) for s in result.seals], result.limits) == ([(code, ["a"])], [])
    assert set(codes(wiki.findings())) == {code}


def test_a_corrected_source_flags_its_pages_until_reconciled(wiki):
    old, _ = wiki.source("Limit: 20", "limits.md")
    wiki.page("references/r", "Notes.", f"okfh:\n  source_id: {old}")
    wiki.page("a", "The upload limit is 20. [r](references/r.md)")
    new, _ = wiki.source("Limit: 50", "limits.md")

    (finding,) = wiki.findings()
    (edge,) = wiki.check().currency.dangling
    assert "wiki/a.md" in finding.message
    assert edge.promoted_by == ["wiki/references/r.md"]
    assert edge.affected_pages == ["wiki/a.md", "wiki/references/r.md"]
    reply = wiki.evidence("upload limit")
    for warnings in (reply.warnings, reply.data.evidence[0].warnings, wiki.read("a").warnings):
        assert codes(warnings) == ["SOURCE_LINEAGE_SUSPECTED"]

    wiki.reconcile(old, new, "The limit rose.", unchanged=True)
    assert (wiki.check().currency.sealed, wiki.evidence("upload limit").warnings) == (True, [])


def test_a_deprecated_page_is_flagged_and_follows_its_last_successor(wiki):
    wiki.page("old", "heron heron", "status: deprecated\nsuperseded_by: middle.md")
    wiki.page("middle", "", "status: deprecated\nsuperseded_by: /new.md")
    wiki.page("new", "Wading birds.")
    reply = wiki.evidence("heron")
    assert wiki.served("heron") == wiki.found("heron") == ["new", "old"]
    assert reply.data.evidence[1].standing.superseded_by == "new"
    assert codes(reply.warnings) == ["PAGE_DEPRECATED"]
    assert wiki.edges() == [("middle", "new", "link"), ("old", "middle", "link")]


def test_a_sealed_successor_is_not_served_and_a_cycle_ends(wiki):
    wiki.page("old", "heron", "status: deprecated\nsuperseded_by: new.md")
    fields = "status: deprecated\nsuperseded_by: old.md\nokfh:\n  source_id: src_20000101_0001"
    wiki.page("new", "", fields)
    assert wiki.served("heron") == ["old"]


@pytest.mark.parametrize(
    ("value", "stale"),
    [
        ("2000-01-01", True),
        ("2999-01-01", False),
        ('"2999-01-01T00:00:00+02:00"', False),
        ("2999-01-01T00:00:00", True),
        ("next spring", True),
        ("[2999-01-01]", True),
        ("", False),
    ],
)
def test_a_page_is_stale_from_its_date_or_if_that_cannot_be_read(wiki, value, stale):
    wiki.page("a", "heron", f"stale_after: {value}")
    assert (
        codes(wiki.findings()) == codes(wiki.evidence("heron").warnings) == ["PAGE_STALE"] * stale
    )


@pytest.mark.parametrize(
    ("verified", "tier"),
    [
        ("{by: human:ana, at: 2026-02-01}", "human-reviewed"),
        ("[{by: human:ana, at: 2026-01-31T23:00:00Z}]", "unverified"),
        ("[{by: team:ops, at: 2026-03-01}, {by: human:ana}]", "machine-confirmed"),
    ],
)
def test_only_checks_since_the_last_change_give_trust(wiki, verified, tier):
    wiki.page("a", fields=f"generated: {{by: tool/1, at: 2026-02-01}}\nverified: {verified}")
    page = wiki.read("a").data
    assert (page.standing.trust, page.metadata.timestamp) == (tier, "2026-02-01")


def test_standing_orders_pages_that_match_alike(wiki):
    wiki.page("p1", "heron", "status: deprecated")
    wiki.page("p2", "heron", "status: pending")
    wiki.page("p3", "heron")
    wiki.page("p4", "heron", "verified: {by: human:ana, at: 2026-02-01}")
    assert wiki.found("heron") == ["p4", "p3", "p2", "p1"]
    assert codes(wiki.findings()) == ["STATUS_UNKNOWN"]


def test_sources_and_footnotes_reach_provenance_and_check(wiki):
    entries = "  - {id: Guide, resource: 'https://example.com/g'}\n  - resource: all our queries"
    wiki.page("a", "Herons wade.[^guide]\nEgrets too.[^lost]", f"sources:\n{entries}")
    provenance = wiki.evidence("herons").data.evidence[0].provenance
    assert [entry.footnote_lines for entry in provenance.attributions] == [(1,), ()]
    assert [citation.kind for citation in provenance.citations] == ["external"] * 2
    assert [(i.code, i.line) for i in wiki.findings()] == [("FOOTNOTE_SOURCE_UNKNOWN", 8)]


def test_nothing_is_attested_without_a_runtime_and_an_attester(wiki):
    head = "---\ntype: Attested Computation\nruntime: python\n"
    wiki.page("whole").write_text(f"{head}attester: {{resource: check.py}}\n---\n")
    wiki.page("half").write_text(f"{head}---\n")
    assert [wiki.read(id_).data.standing.attested for id_ in ("whole", "half")] == [True, False]
    assert codes(wiki.findings()) == ["ATTESTATION_INCOMPLETE"]


def test_an_index_says_nothing_about_a_sealed_page_but_that_it_is_there(sealed):
    entries = "- [Limits](limits.md): twenty 😀\n  or twenty-one\n- [Other](other.md): speed\n"
    sealed.file("index.md", f"# Map\n{entries}\nTwenty,\nsays [it](limits.md).\n## End\nFree.\n")
    reply = sealed.read("index")
    assert codes(reply.warnings) == ["PAGE_SEALED"]
    kept = "# Map - [Limits](limits.md) - [Other](other.md): speed [it](limits.md) ## End Free."
    assert reply.data.content.text.split() == kept.split()
    assert sealed.read("index", section="End").data.content.text == "## End\nFree.\n"
    assert entries in sealed.read("index", include_sealed=True).data.content.text
