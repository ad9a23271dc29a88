import pytest
from hypothesis import given
from hypothesis import strategies as st

from omk_agent_core.providers import sse
from omk_agent_core.providers.sse import SseDecoder

LINE = st.text(st.characters(codec="utf-8", exclude_characters="\r\n"), min_size=1)


def decoded(*chunks):
    decoder = SseDecoder()
    return [tuple(event) for chunk in chunks for event in decoder.feed(chunk)]


@given(st.lists(st.lists(LINE, min_size=1)), st.sampled_from(["\n", "\r\n", "\r"]), st.data())
def test_events_are_the_same_for_any_line_ending_and_any_cuts(events, ending, data):
    lines = [line for event in events for line in [*(f"data: {text}" for text in event), ""]]
    body = "".join(line + ending for line in lines).encode()
    cuts = sorted(data.draw(st.lists(st.integers(0, len(body)))))
    expected = [("", "\n".join(event)) for event in events]
    assert decoded(*(body[a:b] for a, b in zip([0, *cuts], [*cuts, None], strict=True))) == expected
    assert decoded(*(bytes([byte]) for byte in body)) == expected


def test_unicode_line_separators_are_data():
    text = "a\u2028b\u2029c\x85d\x0be\x0cf"
    assert decoded(f"data: {text}\n\n".encode()) == [("", text)]


def test_a_byte_order_mark_comments_and_unknown_fields_are_skipped():
    body = b"\xef\xbb\xbfevent: one\n: hi\nid: 3\ndata:x\n\nevent: empty\n\ndata: y\n\n"
    assert decoded(body) == [("one", "x"), ("", "y")]


@pytest.mark.parametrize("piece", [b"x" * 100, b"data: " + b"x" * 100 + b"\n"])
def test_an_event_that_never_ends_is_refused(monkeypatch, piece):
    monkeypatch.setattr(sse, "MAX_EVENT_BYTES", 1000)
    with pytest.raises(ValueError, match="larger than"):
        decoded(*[piece] * 11)
