import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from omk_agent_core.records import to_wire
from omk_coding_agent.routing.bias import Cell, Feedback, Snapshot, cell_of, compile_snapshot
from omk_coding_agent.routing.classifier import classify

CELL = Cell("debug", "none", 5, False, False)


def lines(**counts):
    return [
        msgspec.json.encode(Feedback(*CELL.key, "v4", "high", "high", "s1-override", outcome))
        for outcome, count in counts.items()
        for _ in range(count)
    ]


@pytest.mark.parametrize(
    ("counts", "steps"),
    [
        ({"up": 4}, 0),
        ({"up": 3, "fail": 2}, 2),
        ({"up": 4, "down": 1}, 1),
        ({"up": 3, "down": 3}, 0),
        ({"down": 7, "up": 1}, -2),
        ({"up": 5, "accepted": 40}, 2),
        ({"up": 5, "accepted": 500}, 0),
    ],
)
def test_votes_become_a_bias(counts, steps):
    assert compile_snapshot(lines(**counts)).bias(CELL) == steps


@given(st.permutations([*lines(up=3, down=2, same=1), b"{", b"\xff"]))
def test_the_order_of_records_does_not_matter_and_bad_ones_are_counted(shuffled):
    snapshot = compile_snapshot(shuffled)
    assert snapshot == compile_snapshot(sorted(shuffled))
    assert (snapshot.considered_count, snapshot.dropped_count) == (6, 2)


@pytest.mark.parametrize("change", [{"prompt": "x"}, {"biasSteps": 3}, {"predictedClass": "x"}])
def test_an_extra_key_or_a_bad_value_rejects_a_snapshot(change):
    wire = to_wire(compile_snapshot(lines(up=5)))
    assert msgspec.convert(wire, Snapshot).bias(CELL) == 2
    wire["biasCells"][0] |= change
    with pytest.raises(msgspec.ValidationError):
        msgspec.convert(wire, Snapshot)


def test_long_prompts_of_different_sizes_have_different_cells():
    cells = [cell_of("x" * size, classify("hi"), None) for size in (130, 600, 5000, 10**6)]
    assert [cell.len_bucket for cell in cells] == [7, 9, 12, 13]
