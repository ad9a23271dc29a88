"""import, check --fix, mv, links and mcp, as they are typed."""

import json
import sys

import pytest

from okfh_running import INSTALLED, okfh, run, tree


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("import ../vault", "Imported 2 pages and 0 attachments into wiki/vault"),
        ("check --fix", "wiki/topics/loose.md  type: Topic"),
        ("mv topics/dome projects/", "wiki/topics/dome.md -> wiki/projects/dome.md"),
        ("graph", "Report: "),
    ],
)
def test_a_dry_run_writes_nothing_and_the_real_run_says_what_it_did(wiki, line, said):
    (wiki.parent / "vault").mkdir()
    (wiki.parent / "vault/One.md").write_text("See [[Two]].")
    (wiki.parent / "vault/Two.md").write_text("Herons.")
    (wiki / "wiki/topics/loose.md").write_text("# Loose")
    before = tree(wiki)
    data = okfh(*line.split(), "--dry-run").data
    assert data.get("fix", data)["dryRun"] is True
    assert run(*line.split(), "--dry-run").stdout.count("Would ")
    assert tree(wiki) == before
    assert said in run(*line.split()).stdout
    assert tree(wiki) != before
    assert okfh("check", "--fix").data["status"] == "ready"


def test_links_lists_citations_and_backlinks(wiki):
    assert "(citation)" in run("links", "topics/dome").stdout
    backlinks = okfh("links", "topics/dome").data["backlinks"]
    assert "wiki/topics/index.md" in [backlink["path"] for backlink in backlinks]
    assert okfh("links", "nothing").failure == ("TARGET_NOT_FOUND", 1)


def test_mcp_says_why_it_cannot_start(wiki, monkeypatch):
    assert okfh("mcp", "--workspace", wiki.parent).failure == ("WORKSPACE_NOT_FOUND", 1)
    monkeypatch.setitem(sys.modules, "mcp", None)
    assert okfh("mcp").failure == ("MCP_SDK_MISSING", 1)


@pytest.mark.anyio
async def test_mcp_answers_as_the_commands_do_and_keeps_the_seals(wiki):
    mcp = pytest.importorskip("mcp")
    calls = {
        "evidence": {"question": "wind limit for the dome"},
        "search": {"query": "dome"},
        "read": {"target": "topics/dome"},
        "links": {"target": "topics/dome"},
        "status": {},
        "check": {},
    }
    server = mcp.StdioServerParameters(command=INSTALLED, args=["mcp"], cwd=wiki)
    async with mcp.Client(server) as client:

        async def answers():
            texts = []
            for name, arguments in calls.items():
                result = await client.call_tool(name, arguments)
                assert result.structured_content["data"] == okfh(name, *arguments.values()).data
                assert json.loads(result.content[0].text) == result.structured_content
                texts.append(result.content[0].text)
            return " ".join(texts)

        tools = (await client.list_tools()).tools
        assert {tool.name for tool in tools if tool.annotations.read_only_hint} == {
            *calls,
            "sources",
        }
        assert "km/h" in await answers()
        (source,) = (await client.call_tool("sources")).structured_content["data"]["sources"]
        (wiki / source["path"]).write_text("Altered.")
        assert "km/h" not in await answers()
        insisting = await client.call_tool("read", calls["read"] | {"include_sealed": True})
        assert "km/h" not in insisting.content[0].text
        missing = await client.call_tool("read", {"target": "nothing"})
        assert missing.is_error
        assert missing.structured_content["error"]["code"] == "TARGET_NOT_FOUND"
