import re

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from omk_agent_core.tools import ToolError
from omk_coding_agent.tools.files.replace import apply_edits

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        ("a\r\nb\r\nc\n", "a\nb", "a\nx", "a\r\nx\r\nc\n"),
        ("a\r\nb\nc\r\n", "a\nb\nc", "a\nb\nx\ny", "a\r\nb\nx\r\ny\r\n"),
        ("a\r\nb\r\n", "\nb", "\nx\nb", "a\r\nx\r\nb\r\n"),
        ("a\r\nb\r\n", "a\r\n", "", "b\r\n"),
        ("a\r\nb", "b", "b\nc", "a\r\nb\r\nc"),
        ("a\nb\r\n", "a\n", "a\nx\n", "a\nx\nb\r\n"),
        ("a\u2028b\rc\n", "c", "d", "a\u2028b\rd\n"),
    ],
)
def test_lines_keep_their_own_endings(before, old, new, after):
    assert apply_edits(before, [(old, new)]).text == after


@pytest.mark.parametrize("codec", ["utf-8", "utf-16-le", "utf-16-be"])
async def test_a_file_keeps_exactly_one_byte_order_mark(desk, codec):
    file = desk.put("f", "\ufeffone\ntwo\n".encode(codec))
    assert await desk.call("read", path="f") == "one\ntwo\n"
    await desk.edit("f", "one", "1")
    assert file.read_bytes() == "\ufeff1\ntwo\n".encode(codec)
    for content in ("new\n", "\ufeffnew\n"):
        await desk.call("write", path="f", content=content)
        assert file.read_bytes() == "\ufeffnew\n".encode(codec)


async def test_bytes_that_are_not_utf8_survive_and_are_never_replaced(desk):
    file = desk.put("f", b"n = 1\n# d\xe9j\xe0\n")
    await desk.edit("f", "1", "2")
    shown = await desk.call("read", path="f")
    assert "not UTF-8" in shown
    with pytest.raises(ToolError, match="not UTF-8"):
        await desk.edit("f", "n = 2", "n = 'é'")
    with pytest.raises(ToolError, match="not UTF-8"):
        await desk.call("write", path="f", content=shown)
    assert file.read_bytes() == b"n = 2\n# d\xe9j\xe0\n"


async def test_a_tolerant_match_is_reported_and_changes_nothing_outside_it(desk):
    file = desk.put("f", "a — b\u00a0c  \nsay(“hi”)  \nx = ‘1’ \nﬁn\t\n")
    assert "tolerant" in await desk.edit("f", "say(\"hi\")\nx = '1'", 'say("hi")\nx = 2')
    assert file.read_text() == "a — b\u00a0c  \nsay(“hi”)  \nx = 2 \nﬁn\t\n"


def test_a_tolerant_match_takes_whole_characters_and_whole_words():
    assert apply_edits("ﬁ cafe\u0301!", [("fi café", "tea")]).text == "tea!"
    for text, old in (("ﬁn", "in"), ("foobar", "foo ")):
        with pytest.raises(ToolError, match="not found"):
            apply_edits(text, [(old, "x")])


def test_one_exact_match_beats_tolerant_ones():
    edited = apply_edits('s = "ok"\ns = “ok”\n', [('s = "ok"', "s = 1")])
    assert (edited.text, edited.tolerant) == ("s = 1\ns = “ok”\n", False)


@pytest.mark.parametrize(
    ("text", "old", "lines"), [("x\ny\nx\n", "x", "1, 3"), ("aaa", "aa", "1, 1")]
)
def test_a_duplicate_is_refused_with_its_line_numbers(text, old, lines):
    with pytest.raises(ToolError, match=f"at lines {lines}"):
        apply_edits(text, [(old, "z")])


def test_spaces_for_tabs_fail_with_the_real_lines_and_the_reason():
    text = "top\ndef f():\n\tif x:\n\t\treturn 1\n"
    with pytest.raises(ToolError, match="indents with tabs, oldText with spaces") as raised:
        apply_edits(text, [("    if x:\n        return 1", "    pass")])
    assert "3|\tif x:\n4|\t\treturn 1" in str(raised.value)
    with pytest.raises(ToolError, match="indents with tabs, newText with spaces"):
        apply_edits(text, [("return 1", "y = 1\n        return y")])


def test_a_near_miss_shows_the_nearest_line():
    with pytest.raises(ToolError, match=re.escape("2|total = price * count")):
        apply_edits("import os\ntotal = price * count\n", [("total = price * amount", "")])


@pytest.mark.parametrize(
    ("edits", "reason"),
    [
        ([("one", "1"), ("missing", "")], r"edits\[1\].oldText was not found"),
        ([("one two", "1"), ("two", "2")], "overlap"),
        ([("one", "one")], "change nothing"),
        ([("", "x")], "empty"),
        ([("one", "\ud83d")], "surrogate"),
    ],
)
async def test_all_edits_apply_or_none(desk, edits, reason):
    file = desk.put("f", "one two\n")
    with pytest.raises(ToolError, match=reason):
        await desk.call("edit", path="f", edits=[{"oldText": a, "newText": b} for a, b in edits])
    assert file.read_text() == "one two\n"


def test_edits_match_the_original_and_the_diff_numbers_both_sides():
    text = "".join(f"line {n}.\n" for n in range(1, 21))
    edited = apply_edits(text, [("line 19.", "line 2."), ("line 2.\n", "")])
    assert edited.first_line == 2
    assert edited.diff == (
        "@@ -1,6 +1,5 @@\n line 1.\n-line 2.\n line 3.\n line 4.\n line 5.\n line 6.\n"
        "@@ -16,5 +15,5 @@\n line 16.\n line 17.\n line 18.\n-line 19.\n+line 2.\n line 20.\n"
    )


def test_the_usual_slips_in_the_edit_list_are_mended(desk):
    one = {"oldText": "a", "newText": "b"}
    for slip in (one, {"edits": one}, {"edits": '[{"oldText": "a", "newText": "b"}]'}):
        assert desk.tools["edit"].prepare_arguments({"path": "f", **slip})["edits"] == [one]


TEXT = st.lists(st.sampled_from(["a", "b", " ", "\n", "\r\n", "“", "—", "ﬁ", "é"])).map("".join)


@given(TEXT, TEXT, TEXT, TEXT, st.booleans())
def test_only_the_matched_text_changes(before, inside, after, new, plain):
    real = f"<{inside}>"
    old = real.replace("“", '"').replace("—", "-").replace("ﬁ", "fi") if plain else real
    assume("  " not in new)
    result = apply_edits(before + real + after, [(old, f"({new})")]).text
    assert result.startswith(before + "(")
    assert result.endswith(")" + after)
    if not plain:
        middle = result[len(before) : len(result) - len(after)]
        assert middle.replace("\r\n", "\n") == f"({new})".replace("\r\n", "\n")
