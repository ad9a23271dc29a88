import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from okf_harness_core.documents.yaml12 import load_yaml, parse_simple, resolve
from okf_harness_core.documents.yaml_events import compose
from okf_harness_core.documents.yaml_nodes import YamlError


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("2026-01-02", "2026-01-02"),
        ("2026-01-02T09:00:00Z", "2026-01-02T09:00:00Z"),
        ("12:30", "12:30"),
        ("no", "no"),
        ("1_000", "1_000"),
        ("010", 10),
        ("0x1F", 31),
        ("1e3", 1000.0),
        ("True", True),
        ("~", None),
        ("'12'", "12"),
        ("!!str 12", "12"),
        (".inf", ".inf"),
        ("1e999", "1e999"),
        pytest.param("9" * 5000, "9" * 5000, id="a huge integer"),
        ("!!python/object/apply:os.getcwd []", []),
        ("{by: human:ana, at: 2026-01-02}", {"by": "human:ana", "at": "2026-01-02"}),
    ],
)
def test_scalars_follow_the_core_schema(written, value):
    assert load_yaml(f"key: {written}\n") == {"key": value}


def test_aliases_are_expanded():
    assert load_yaml("a: &x [1]\nb: *x\n") == {"a": [1], "b": [1]}


BOMB = "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(30))
TOWER = "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(500))


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (BOMB, "aliases expand"),
        (TOWER, "nested"),
        ("a: " + "[" * 100_000, "nest"),
        ("".join(f"{' ' * n}a:\n" for n in range(2000)), "nested"),
        ("a: &a [*a]", "names no anchor"),
        ("a: 1\nb:\n  c: 1\n  c: 2\n", "occurs twice"),
        ("a: {{date}}", "must be text"),
        ("a: 1\n...\n---\nb: 2", "second document"),
        ("a: \0", "control character"),
    ],
    ids=lambda value: value[:14],
)
def test_what_cannot_be_read_safely_is_refused_with_its_cause(text, problem):
    with pytest.raises(YamlError, match=problem):
        load_yaml(text)


@pytest.mark.parametrize("line", ["b: 'open", "b: [1, 2", "b: x: y", "b: *Draft* plan"])
def test_an_error_names_the_line_to_mend(line):
    with pytest.raises(YamlError) as caught:
        load_yaml(f"a: 1\n{line}\nc: 3\nd: 4\n")
    assert caught.value.line == 2


scalars = st.text("ab1 .:#,-[]{}\"'\\&é\t\u2028", max_size=6) | st.sampled_from(["", "x y", "1"])
values = (
    scalars
    | scalars.map('"{}"'.format)
    | st.lists(scalars, max_size=2).map(lambda items: f"[{', '.join(items)}]")
)
lines = st.builds(
    "{}{}: {}".format, st.sampled_from(["", "", " ", "  "]), st.sampled_from("abcd"), values
)


@settings(max_examples=600)
@given(st.lists(lines, min_size=1, max_size=3), st.sampled_from(["\n", "\r\n"]))
def test_the_simple_reader_agrees_with_the_full_parser_or_declines(rows, ending):
    text = ending.join(rows) + ending
    if (simple := parse_simple(text)) is not None:
        assert (simple, resolve(simple)) == (compose(text), resolve(compose(text)))
