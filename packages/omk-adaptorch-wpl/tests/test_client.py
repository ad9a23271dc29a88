import subprocess
import sys

import pytest

import omk_adaptorch_wpl
from omk_adaptorch_wpl import AdaptOrchClient, ReplyError, ToolError
from wpl_samples import client_of, fixture

pytestmark = pytest.mark.anyio


class Canned:
    def __init__(self, result):
        self.result = result
        self.calls = []

    async def call_tool(self, name, arguments):
        self.calls.append((name, arguments))
        return self.result


def saying(text, **extra):
    return Canned({"content": [{"type": "text", "text": text}], **extra})


async def test_a_submission_uses_the_servers_names_and_keeps_unknown_reply_keys():
    transport = saying('{"run_id": "r", "status": "QUEUED", "region": "eu"}')
    payload = {"subtasks": [{"id": "1", "prompt": "p"}]}
    run = await AdaptOrchClient(transport).run(payload=payload, synthesis_mode="robust")
    assert transport.calls == [("adaptorch_run", {"payload": payload, "synthesis_mode": "robust"})]
    assert (run.status, run.model_extra) == ("QUEUED", {"region": "eu"})


@pytest.mark.parametrize(
    "work",
    [{}, {"prompt": "p", "payload": {}}, *({"payload": {"subtasks": [{}] * n}} for n in (0, 51))],
)
async def test_a_submission_that_cannot_be_right_is_not_sent(work):
    transport = saying("{}")
    with pytest.raises(ValueError, match=r"either a prompt|1 to 50"):
        await AdaptOrchClient(transport).run(**work)
    assert transport.calls == []


@pytest.mark.parametrize(
    ("transport", "message"),
    [
        (Canned({"run_id": "r", "status": "ok"}), "other than an MCP result"),
        (Canned({"content": []}), "no JSON object"),
        (saying("not JSON"), "no JSON object"),
        (saying("[]"), "no JSON object"),
        (saying("[" * 100_000), "no JSON object"),
        (saying('{"status": "ok"}'), "run_id: Field required"),
        (saying('{"run_id": "other"}'), "asked about 'r' and answered for 'other'"),
    ],
)
async def test_a_reply_of_the_wrong_shape_is_an_error_that_says_why(transport, message):
    with pytest.raises(ReplyError, match=message):
        await AdaptOrchClient(transport).get_run("r")


async def test_a_result_marked_as_an_error_is_not_read_as_a_run():
    with pytest.raises(ToolError, match="adaptorch_get_run failed"):
        await AdaptOrchClient(saying('{"run_id": "r", "status": "ok"}', isError=True)).get_run("r")


async def test_an_undocumented_topology_is_refused():
    with pytest.raises(ReplyError, match="topology"):
        await AdaptOrchClient(saying('{"topology": "singleton"}')).route_topology([{"id": "1"}])


async def test_fixtures_serve_nothing_but_their_own_runs():
    client = client_of(r=fixture())
    for call in (client.get_run("other"), client.get_traces("other"), client.cancel_run("r")):
        with pytest.raises(ToolError, match="fixture"):
            await call


def test_importing_the_package_is_cheap_and_none_of_its_names_needs_the_sdk():
    code = (
        "import sys, omk_adaptorch_wpl\n"
        "assert 'pydantic' not in sys.modules\n"
        "from omk_adaptorch_wpl import *\n"
        "assert 'mcp' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
    assert not hasattr(omk_adaptorch_wpl, "BaseModel")
