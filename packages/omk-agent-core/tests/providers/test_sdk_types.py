"""Request bodies against the official SDKs' types, with no unknown key and no coercion."""

import json
import types
from collections.abc import Iterable
from functools import cache
from typing import Any, Literal, Required, Union, get_args, get_origin

import pytest
from msgspec.structs import replace
from typing_extensions import get_type_hints, is_typeddict

from omk_agent_core.messages import Text, ToolCall, UserMessage
from omk_agent_core.providers import get_model, thinking_levels
from provider_servers import (
    ANTHROPIC,
    APIS,
    CHAT,
    GEMINI,
    PNG,
    READ,
    RESPONSES,
    body_of,
    decode,
    model_for,
    reply,
    result,
    said,
)


@cache
def fields_of(typed_dict):
    marked = get_type_hints(typed_dict, include_extras=True)
    required = {name for name, hint in marked.items() if get_origin(hint) is Required}
    return get_type_hints(typed_dict), required


def conforms(value, hint):
    """pydantic would skip unknown keys, and check an `Iterable` only when it is consumed."""
    origin, arguments = get_origin(hint), get_args(hint)
    if hint in (object, Any):
        return True
    if origin in (Union, types.UnionType):
        return any(conforms(value, option) for option in arguments)
    if origin is Literal:
        return any(type(value) is type(option) and value == option for option in arguments)
    if is_typeddict(hint):
        fields, required = fields_of(hint)
        return (
            isinstance(value, dict)
            and required <= value.keys() <= fields.keys()
            and all(conforms(item, fields[key]) for key, item in value.items())
        )
    if origin is dict:
        return isinstance(value, dict) and all(conforms(v, arguments[1]) for v in value.values())
    if origin in (list, Iterable):
        return isinstance(value, list) and all(conforms(item, arguments[0]) for item in value)
    return type(value) is hint


def gemini_accepts(body):
    from google.genai import types as sdk
    from pydantic import BaseModel, ValidationError

    class Body(BaseModel, extra="forbid"):
        contents: list[sdk.Content]
        systemInstruction: sdk.Content | None = None  # noqa: N815
        tools: list[sdk.Tool] | None = None
        generationConfig: sdk.GenerationConfig | None = None  # noqa: N815

    try:
        Body.model_validate_json(json.dumps(body))
    except ValidationError as error:
        print(error)
        return False
    return True


def accepted(api, body):
    if api == GEMINI:
        return gemini_accepts(body)
    if api == CHAT:
        from openai.types.chat import completion_create_params

        return conforms(body, completion_create_params.CompletionCreateParamsStreaming)
    if api == RESPONSES:
        from openai.types.responses import response_create_params as params

        return conforms(body, params.ResponseCreateParamsStreaming)
    if "block_binding" in body.get("thinking", ()):
        from anthropic.types.beta import message_create_params
    else:
        from anthropic.types import message_create_params
    return conforms(body, message_create_params.MessageCreateParamsStreaming)


def conversation(model):
    """Images, a foreign reply, and a reply that this model's own decoder made."""
    foreign = ToolCall("x" * 80, "odd.name", {"path": "a"}, "foreign")
    thinking = "" if model.api == CHAT else "Hm"
    calls = [("a", "read", '{"path": "a"}'), ("b", "read", "{}")]
    _, builder, _ = decode(model.api, reply(model.api, "Looking", thinking=thinking, calls=calls))
    own = said(model, *builder.message("toolUse").content)
    return [
        UserMessage((Text("What is this?"), PNG)),
        said(model_for(CHAT), "Elsewhere", foreign),
        own,
        result(own.tool_calls[0], "text", PNG),
        result(own.tool_calls[1], is_error=True),
        said(model, "Done"),
    ]


MODELS = [
    *map(get_model, ("anthropic", "anthropic/claude-haiku-4-5", "anthropic/claude-opus-4-7")),
    *map(get_model, ("openai", "openai/gpt-5", "openai/gpt-5.6-sol", "openai/gpt-4o")),
    *(replace(get_model(name), api=CHAT) for name in ("openai/gpt-5.6-sol", "openai/gpt-4o")),
    *map(get_model, ("google", "google/gemini-2.5-flash", "groq", "ollama/anything")),
]


@pytest.mark.filterwarnings("error:.*is not a valid")
@pytest.mark.parametrize("model", MODELS, ids=lambda model: f"{model.api}:{model.id}")
def test_request_bodies_fit_the_official_types(model):
    options = {"system_prompt": "Be brief", "tools": [READ], "session_id": "s", "max_tokens": 9000}
    assert accepted(model.api, body_of(model))
    for level in thinking_levels(model):
        body = body_of(model, conversation(model), thinking_level=level, long_cache=True, **options)
        assert accepted(model.api, body), body


@pytest.mark.parametrize("api", APIS)
def test_the_check_refuses_an_unknown_key_deep_in_a_body(api):
    model = model_for(api)
    body = body_of(model, conversation(model))
    assert accepted(api, body)
    first = body[{RESPONSES: "input", GEMINI: "contents"}.get(api, "messages")][0]
    first["parts" if api == GEMINI else "content"][1]["surprise"] = 1
    assert not accepted(api, body)


def test_the_check_refuses_a_missing_key():
    body = body_of(model_for(ANTHROPIC))
    del body["max_tokens"]
    assert not accepted(ANTHROPIC, body)
