import pytest

from omk_agent_core import ToolCall, ToolError
from omk_agent_core.execution.toolbox import Toolbox
from scripted_agent import fake

SCHEMA = {
    "type": "object",
    "properties": {
        "path": {"type": "string"},
        "limit": {"type": "integer", "minimum": 1},
        "ratio": {"type": "number"},
        "all": {"type": "boolean"},
        "mode": {"enum": ["a", "b"]},
        "nullable": {"type": ["integer", "null"]},
        "either": {"anyOf": [{"type": "string"}, {"type": "integer"}]},
        "edit": {"anyOf": [{"$ref": "#/$defs/edit"}, {"type": "null"}]},
        "edits": {"type": "array", "items": {"$ref": "#/$defs/edit"}},
        "counts": {"type": "object", "additionalProperties": {"type": "integer"}},
    },
    "required": ["path"],
    "additionalProperties": False,
    "$defs": {"edit": {"type": "object", "properties": {"line": {"type": "integer"}}}},
}


def prepared(arguments, schema=SCHEMA, **fields):
    return Toolbox([fake("t", parameters=schema, **fields)]).prepare(ToolCall("1", "t", arguments))[
        1
    ]


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"limit": "5"}, {"limit": 5}),
        ({"limit": 5.0}, {"limit": 5}),
        ({"ratio": "0.5", "all": "false"}, {"ratio": 0.5, "all": False}),
        ({"all": "True"}, {"all": True}),
        ({"path": 2024}, {"path": "2024"}),
        ({"limit": None, "mode": None}, {}),
        ({"edits": '[{"line": "3"}]'}, {"edits": [{"line": 3}]}),
        ({"edit": {"line": "3"}}, {"edit": {"line": 3}}),
        ({"edit": {"line": None}}, {"edit": {}}),
        ({"counts": {"7": "1", "a/b": "2"}}, {"counts": {"7": 1, "a/b": 2}}),
        ({"nullable": None, "either": "5", "path": "true", "limit": "1"}, None),
        ({"path": "half \ud83d", "limit": "1"}, None),
    ],
)
def test_harmless_slips_are_mended_and_valid_values_are_left_alone(given, expected):
    expected = given | {"limit": 1} if expected is None else expected
    assert repr(prepared({"path": "a"} | given)) == repr({"path": "a"} | expected)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"path": None}, '"path" is a required property'),
        ({"path": True}, "path: true is not of type"),
        ({"limit": "5.5"}, "limit: "),
        ({"limit": "true"}, "limit: "),
        ({"limit": "0"}, "minimum of 1"),
        ({"ratio": "NaN"}, "ratio: "),
        ({"all": "1"}, "all: "),
        ({"edits": [{"line": "x"}]}, "edits.0.line: "),
        ({"either": []}, 'is not of type "string" or .* "integer"'),
        ({"pth": "a"}, "'pth' was unexpected"),
    ],
)
def test_anything_else_is_refused_with_its_place_and_cause(given, message):
    with pytest.raises(ToolError, match=message):
        prepared({"path": "a"} | given)


def test_an_error_does_not_repeat_a_huge_value():
    with pytest.raises(ToolError) as raised:
        prepared({"path": "a", "limit": "x" * 100_000})
    assert len(str(raised.value)) < 500


def test_a_tools_own_fix_up_comes_first_and_sees_a_copy():
    given = {"file": "a"}
    assert prepared(given, prepare_arguments=lambda a: {"path": a.pop("file")}) == {"path": "a"}
    assert given == {"file": "a"}


def test_a_schema_that_is_invalid_or_refers_outside_itself_fails_the_call(tmp_path):
    (tmp_path / "other.json").write_text("{}")
    for schema in ({"type": "whole number"}, {"$ref": (tmp_path / "other.json").as_uri()}):
        with pytest.raises(ToolError, match="schema of t is not valid"):
            prepared({}, schema)


@pytest.mark.parametrize(
    ("given", "problem"),
    [({"mode": "\ud83d"}, "half of a surrogate pair"), ({"edits": "[" * 50_000}, "edits: ")],
)
def test_arguments_that_break_the_validator_or_the_mending_are_only_invalid(given, problem):
    with pytest.raises(ToolError, match=problem):
        prepared({"path": "a", **given})
