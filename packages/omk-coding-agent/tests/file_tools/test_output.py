from hypothesis import given
from hypothesis import strategies as st

from omk_coding_agent.tools.output import MAX_BYTES, MAX_LINES, head, tail, with_notes

PIECES = st.sampled_from([b"a", b"\n", b"line\n", b"\xff", "😀".encode(), "é".encode(), b"\r"])
RUNS = st.lists(st.tuples(PIECES, st.sampled_from([1, 3, 1999, 2001, 12_800, 60_000])), max_size=4)


@given(RUNS)
def test_an_excerpt_is_valid_unicode_within_the_cap_and_says_whether_it_is_all(runs):
    data = b"".join(piece * times for piece, times in runs)
    first, last = head(data), tail(data)
    for excerpt, source in ((first, data[: first.size]), (last, data[len(data) - last.size :])):
        assert len(excerpt.text.encode()) <= MAX_BYTES
        assert excerpt.lines <= MAX_LINES
        assert excerpt.cut == (excerpt.size < len(data))
        assert excerpt.text == source.decode(errors="replace")
        assert bool(excerpt.text) == bool(data)


def test_a_cut_never_goes_through_a_character():
    for padding in range(4):
        data = b"x" * padding + "😀".encode() * 20_000 + b"x" * padding
        assert set(head(data).text + tail(data).text) <= {"x", "😀"}


def test_whole_lines_are_kept_from_either_end():
    data = "".join(f"{n}\n" for n in range(5000)).encode()
    assert head(data).text.endswith("\n1999\n")
    assert tail(data).text.startswith("3000\n")


def test_notes_end_the_text_in_one_bracket():
    assert with_notes("a\n", "One.", "", "Two.") == "a\n\n[One. Two.]"
    assert with_notes("a\n", "") == "a\n"
