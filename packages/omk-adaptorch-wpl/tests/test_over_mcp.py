"""The client over the official SDK, against the stand-in server, by stdio and by HTTP."""

import sys
from contextlib import AsyncExitStack, ExitStack

import pytest

import adaptorch_server
from adaptorch_server import TOKEN, Server, serve_http
from omk_adaptorch_wpl import AdaptOrchClient, AdaptOrchError, ToolError, Verifier, adjudicate
from wpl_samples import request

pytestmark = pytest.mark.anyio

STDIO = {"base_url": "http://127.0.0.1", "command": [sys.executable, adaptorch_server.__file__]}
SUBTASKS = [{"id": "1", "prompt": "first"}, {"id": "2", "prompt": "second"}]


@pytest.fixture
def sdk():
    # Imported here, not at collection, where every test worker would pay for it.
    return pytest.importorskip("omk_adaptorch_wpl.mcp", reason="needs the mcp extra")


@pytest.fixture(params=["stdio", "http"])
def connect(request, sdk):
    with ExitStack() as servers:

        def connection(profile="remote", token=TOKEN):
            if request.param == "stdio":
                return sdk.connect_stdio(**STDIO, token=token, profile=profile)
            return sdk.connect_http(servers.enter_context(serve_http(Server(profile))), token=token)

        yield connection


@pytest.mark.parametrize(("profile", "tool_count"), [("remote", 8), ("full", 10)])
async def test_the_eight_common_tools_work_in_both_profiles(connect, profile, tool_count):
    async with connect(profile) as transport:
        client = AdaptOrchClient(transport)
        assert len(await client.tools()) == tool_count
        done = await client.run(prompt="안녕")
        queued = await client.run(payload={"subtasks": SUBTASKS}, wait_for_terminal=False)
        assert (done.status, queued.status) == ("SUCCEEDED", "QUEUED")
        assert (await client.get_run(done.run_id)).correctness_wall.verdict == "PASS"
        (artifact,) = await client.get_artifacts(done.run_id)
        assert (artifact.name, artifact.reference) == ("answer", "adaptorch://run-1/answer.md")
        assert (await client.list_runs(page_size=1)).has_next
        assert (await client.cancel_run(queued.run_id)).status == "CANCELLING"
        assert (await adjudicate(request(queued.run_id), client)).reason_code == "RUN_NOT_TERMINAL"
        assert (await client.capabilities()).synthesis_modes == ["robust"]
        assert (await client.plan_catalog()).source_of_truth == "stand-in"
        assert (await client.server_metrics()).p95_latency_ms == 2.5


async def test_the_full_profile_routes_and_confirms_on_traces(connect):
    async with connect("full") as transport:
        client = AdaptOrchClient(transport)
        assert (await client.route_topology(SUBTASKS)).topology == "parallel"
        assert (await client.route_topology(SUBTASKS, [["1", "2"]])).topology == "sequential"
        runs = [(await client.run(prompt="p", trace=True)).run_id for _ in range(3)]
        result = await adjudicate(request(*runs), client, {"k": Verifier(expected_min_actions=1)})
        assert result.verdict == "CONFIRMED"


async def test_the_default_profile_is_thin_evidence_unless_the_kind_does_without_traces(connect):
    async with connect("remote") as transport:
        client = AdaptOrchClient(transport)
        asked = request((await client.run(prompt="p")).run_id)
        thin = await adjudicate(asked, client)
        assert (thin.verdict, thin.reason_code) == ("INDETERMINATE", "EVIDENCE_EMPTY")
        assert "hides traces" in thin.reason
        registry = {"k": Verifier(allow_missing_traces=True)}
        assert (await adjudicate(asked, client, registry)).verdict == "CONFIRMED"


async def test_the_servers_errors_keep_their_codes_and_leave_the_connection_usable(connect):
    async with connect("remote") as transport:
        for name, arguments, code in [
            ("adaptorch_get_traces", {"run_id": "r"}, -32601),
            ("adaptorch_run", {"taskPayload": {}}, -32602),
            ("adaptorch_get_run", {"run_id": "r"}, -32603),
        ]:
            with pytest.raises(ToolError) as caught:
                await transport.call_tool(name, arguments)
            assert caught.value.code == code


async def test_what_the_profile_does_not_offer_is_refused_without_a_call(sdk):
    server = Server("remote")
    with serve_http(server) as url:
        async with sdk.connect_http(url, token=TOKEN) as transport:
            client = AdaptOrchClient(transport)
            with pytest.raises(ToolError, match="does not offer adaptorch_route_topology"):
                await client.route_topology(SUBTASKS)
            with pytest.raises(ToolError, match="does not take trace, only: prompt, payload"):
                await client.run(prompt="p", trace=True)
    assert server.calls == []


async def test_a_wrong_token_fails_to_connect_and_is_not_echoed(connect):
    with pytest.raises(AdaptOrchError, match="could not connect") as caught:
        async with connect(token="mistyped"):
            pass
    assert "mistyped" not in str(caught.value)


async def test_a_missing_server_program_is_named(sdk, tmp_path):
    with pytest.raises(AdaptOrchError, match="absent-program"):
        async with sdk.connect_stdio(
            base_url="http://127.0.0.1", token=TOKEN, command=[str(tmp_path / "absent-program")]
        ):
            pass


async def test_the_callers_own_error_comes_out_as_it_was_raised(connect):
    with pytest.raises(KeyError, match="mine"):
        async with connect():
            raise KeyError("mine")


async def test_a_server_that_goes_away_is_a_failed_fetch(sdk):
    async with AsyncExitStack() as connections:
        with serve_http(Server("full")) as url:
            transport = await connections.enter_async_context(sdk.connect_http(url, token=TOKEN))
            client = AdaptOrchClient(transport)
            run = await client.run(prompt="p")
        assert (await adjudicate(request(run.run_id), client)).reason_code == "RUN_FETCH_FAILED"
