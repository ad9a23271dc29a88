import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from extension_kit import Listener, put, sent
from omk_coding_agent.skills.front_matter import split_front_matter
from omk_coding_agent.skills.templates import fill


@pytest.mark.parametrize(
    ("template", "arguments", "filled"),
    [
        ("$2|$1|$3", """a "b c" """, "b c|a|"),
        ("$@|$ARGUMENTS", "a 'b c'", "a b c|a b c"),
        ("${@:2}|${@:2:1}|${@:9}|${@:0:1}", "a b c", "b c|b||a"),
        ("$1 $2", "$2 $@", "$2 $@"),
        ("$1|$2", "don't won't", "don't|won't"),
        ("$1|$2", '"" "open', '|"open'),
        ("Fix: $@", 'if a:\n    print("x")', 'Fix: if a:\n    print("x")'),
        ("$10 $100 $0 $HOME", "a b c d e f g h i j", "j $100 $0 $HOME"),
        ("Review.", "only a.py", "Review.\n\nonly a.py"),
        ("Review.", "", "Review."),
    ],
)
def test_arguments_fill_a_template(template, arguments, filled):
    assert fill(template, arguments) == filled


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("description: Use when: it fits", "Use when: it fits"),
        ("description: [file] [line]", "[file] [line]"),
        ("description: Fix issue #12", "Fix issue #12"),
        ('description: "Quoted" at first', '"Quoted" at first'),
        ("description: 'It''s' # why", "It's"),
        (r'description: "C:\my\dir"', r"C:\my\dir"),
        ("Description : >-\n  one\n  two: 2\n\n  three\nname: a", "one two: 2 three"),
        ("description:\n\tone\n\ttwo", "one two"),
        ("# note\ndescription:한국어 설명\n# more\nmetadata:\n  description: inner", "한국어 설명"),
    ],
)
def test_front_matter_is_read_as_people_write_it(written, value):
    fields, body = split_front_matter(f"\n--- \n{written}\n---\nBody\n---\nMore")
    assert (fields["description"], body) == (value, "Body\n---\nMore")


@pytest.mark.parametrize("text", ["Plain", "---\nname: never closed", "---\nProse.\n---\nMore"])
def test_text_without_front_matter_is_all_body(text):
    assert split_front_matter(text) == ({}, text)


@given(st.text(), st.sampled_from([None, "'", '"', "|", ">"]), st.booleans())
def test_what_a_yaml_writer_writes_is_read_back(text, style, unicode):
    data = {"description": text, "name": "a"}
    written = yaml.safe_dump(data, default_style=style, allow_unicode=unicode, width=30)
    fields, _ = split_front_matter(f"---\n{written}---\n")
    assert fields == {"description": " ".join(text.split()), "name": "a"}


@pytest.mark.anyio
async def test_templates_become_commands_that_expand_after_the_input_hook(rig):
    folder = rig.agent_dir / "prompts"
    put(folder / "review.md", "---\ndescription: Review\nargument-hint: <file>\n---\nReview $1.\n")
    put(folder / "Plain one.MD", "\n# First line\nSecond")
    put(folder / "deeper/no.md", "Not found")
    put(folder / "undo.md", "Taken")
    ui = Listener()

    def setup(omk):
        omk.on("input", lambda event: {"text": event.text.replace("?", "/review ")})

    async with rig.open(["ok"], ui=ui, extensions=[setup]) as omk:
        await omk.prompt("?a.py")
        offered = [c for c in omk.commands.values() if c.source == "prompt"]
    described = [(each.name, each.description, each.argument_hint) for each in offered]
    assert described == [("Plain-one", "First line", None), ("review", "Review", "<file>")]
    assert sent(rig) == ["Review a.py."]
    assert ui.notices == [f"{folder / 'undo.md'} is left out: /undo belongs to omk."]
    named = [folder / "deeper/no.md"]
    async with rig.open([], no_prompt_templates=True, prompt_templates=named) as omk:
        assert ("no" in omk.commands, "review" in omk.commands) == (True, False)
