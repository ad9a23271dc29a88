import json
import threading
from dataclasses import dataclass
from datetime import date
from functools import partial
from typing import Annotated, Literal

import anyio.to_thread
import pytest
from pydantic import BaseModel, Field

from omk_agent_core import (
    Claim,
    Image,
    ReadPath,
    Text,
    ToolContext,
    ToolResult,
    WritePath,
    resolve_claims,
    tool,
)
from omk_agent_core.docstrings import split_docstring
from omk_agent_core.providers import call
from scripted_agent import ScriptedAgent

pytestmark = pytest.mark.anyio


async def result_of(function, cwd=".", /, **arguments):
    agent = ScriptedAgent(
        [lambda request: call(request.tools[0].name, **arguments), "done"], cwd=cwd
    )
    agent.tools = [function]
    await agent.prompt("go")
    return agent.results[0]


def test_the_schema_comes_from_the_signature_and_the_docstring():
    @tool
    def search(
        query: str,
        context: ToolContext,
        limit: Annotated[int, Field(ge=1, description="How many.")] = 5,
        *,
        order: Annotated[Literal["new", "old"], "Which first."] = "new",
    ):
        """Search the notes.

        Args:
            query: Words to look for.
        """

    assert (search.name, search.description) == ("search", "Search the notes.")
    assert search.parameters == {
        "type": "object",
        "additionalProperties": False,
        "required": ["query"],
        "properties": {
            "query": {"type": "string", "description": "Words to look for."},
            "limit": {"type": "integer", "minimum": 1, "default": 5, "description": "How many."},
            "order": {
                "type": "string",
                "enum": ["new", "old"],
                "default": "new",
                "description": "Which first.",
            },
        },
    }


@pytest.mark.parametrize(
    "section",
    [
        "Args:\n    a (int): One\n        more: line.\n    b: Two.\n",
        "Parameters\n----------\na : int\n    One\n    more: line.\nb\n    Two.\n",
        ":param int a: One\n    more: line.\n:type b: str\n:param b: Two.\n",
    ],
)
@pytest.mark.parametrize("after", ["", "\nReturns\n-------\nThe sum."])
def test_three_docstring_styles_are_read(section, after):
    description, notes = split_docstring(f"Adds.\n\n{section}{after}".strip())
    assert description.split() == f"Adds. {after}".split()
    assert notes == {"a": "One more: line.", "b": "Two."}


async def test_a_function_gets_python_values_under_any_parameter_names():
    class Point(BaseModel):
        x: int

    def show(json: Point, schema: date, _private: "int" = 1, model_config=None):
        return f"{json!r} {schema:%A} {_private} {model_config}"

    result = await result_of(show, json={"x": "1"}, schema="2024-01-01", _private=2)
    assert result.text == "Point(x=1) Monday 2 None"
    assert (
        "schema: Input should be a valid date"
        in (await result_of(show, json={"x": 1}, schema="x")).text
    )


async def test_a_plain_function_runs_in_a_thread_and_can_report_from_there():
    seen = threading.Event()

    def work(context: ToolContext):
        context.update(ToolResult.of("half"))
        return seen.wait(20)

    agent = ScriptedAgent([call("work"), "done"], work)
    agent.on("tool_execution_update", seen.set)
    await agent.prompt("go")
    assert agent.results[0].text == "true"


async def test_methods_partials_and_callable_objects_are_tools_too():
    class Greeter:
        async def __call__(self, name: str):
            return f"Hello {name}"

        def greet(self, greeting: str, name: str):
            return f"{greeting} {name}"

    assert (await result_of(Greeter(), name="A")).text == "Hello A"
    bound = tool(partial(Greeter().greet, greeting="Hi"))
    assert list(bound.parameters["properties"]) == ["name"]
    assert (await result_of(bound, name="A")).text == "Hi A"


IMAGE = Image("aGk=", "image/png")


@pytest.mark.parametrize(
    ("value", "content"),
    [
        ("text", (Text("text"),)),
        (None, (Text("Done."),)),
        ({"día": date(2024, 1, 1), "n": [1]}, (Text('{"día": "2024-01-01", "n": [1]}'),)),
        (["caf\udce9"], (Text('["caf\udce9"]'),)),
        (IMAGE, (IMAGE,)),
        (["A chart:", IMAGE], (Text("A chart:"), IMAGE)),
        (ToolResult.of("as is"), (Text("as is"),)),
    ],
)
async def test_what_a_function_returns_becomes_content(value, content):
    async def give():
        return value

    assert (await result_of(give)).content == content


class Edit(BaseModel):
    path: WritePath


@dataclass
class Source:
    path: ReadPath


async def test_path_parameters_are_resolved_and_claimed_wherever_they_are(tmp_path):
    @tool(claims=[Claim("session", "index", "write")])
    def merge(sources: list[ReadPath], out: WritePath = "out", log: WritePath | None = None):
        return f"{sources[0]} {out} {log}"

    def claimed(made, **args):
        claims = resolve_claims(made, args, tmp_path)
        return {(claim.key.removeprefix(f"{tmp_path}/"), claim.access) for claim in claims}

    assert claimed(merge, sources=["@a", "b"]) == {
        ("index", "write"),
        ("a", "read"),
        ("b", "read"),
        ("out", "write"),
    }
    result = await result_of(merge, tmp_path, sources=["@a"])
    assert result.text == f"{tmp_path / 'a'} {tmp_path / 'out'} None"

    @tool
    def apply(edits: list[Edit]): ...

    @tool
    def show(source: Source): ...

    assert claimed(apply, edits=[{"path": "a"}]) == {("a", "write")}
    assert claimed(show, source={"path": "a"}) == {("a", "read")}


def test_a_tool_runs_alone_unless_it_says_otherwise(tmp_path):
    def ping(): ...

    assert resolve_claims(tool(ping), {}, tmp_path) == "exclusive"
    assert resolve_claims(tool(ping, name="find"), {}, tmp_path) == "exclusive"
    assert resolve_claims(tool(ping, parallel=True), {}, tmp_path) == []


def test_what_cannot_be_a_tool_is_refused_at_once():
    with pytest.raises(TypeError, match=r"\*words is not passed by name"):
        tool(lambda *words: None)
    with pytest.raises(TypeError, match="no option timeout"):
        tool(lambda: None, timeout=5)
    with pytest.raises(TypeError, match="not a str"):
        tool("name")


async def test_a_lazy_result_is_worked_out_in_the_thread_of_its_tool():
    def where():
        yield threading.get_ident()

    async def letters():
        yield "a"
        yield "b"

    (thread,) = json.loads((await result_of(where)).text)
    assert thread != threading.get_ident()
    assert (await result_of(letters)).text == '["a", "b"]'


async def test_a_plain_function_does_not_wait_for_the_threads_of_the_rest_of_the_program():
    shared = anyio.to_thread.current_default_thread_limiter()
    borrowers = range(int(shared.available_tokens))
    for borrower in borrowers:
        shared.acquire_on_behalf_of_nowait(borrower + 1)
    try:
        assert (await result_of(tool(lambda: "ran", name="t", timeout_ms=20_000))).text == "ran"
    finally:
        for borrower in borrowers:
            shared.release_on_behalf_of(borrower + 1)


def test_an_optional_context_is_hidden_and_a_type_that_is_not_json_is_refused():
    def optional(context: ToolContext | None = None): ...
    def foreign(thread: threading.Thread): ...

    assert tool(optional).parameters["properties"] == {}
    with pytest.raises(TypeError, match=r"foreign cannot be a tool.*partial"):
        tool(foreign)
