import math
from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from omk_agent_core import READS_ANYTHING, Claim, reads, writes
from omk_agent_core.scheduling import (
    SCHEDULERS,
    assign_dag_dependencies,
    assign_dag_levels,
    assign_waves,
    conflicts,
    dag_v2,
    eager,
    schedule_dag_levels,
    sequential,
    waves_v1,
)

paths = st.lists(st.sampled_from(["a", "A", "ab", "b"]), max_size=3).map(
    lambda parts: "/" + "/".join(parts)
)
access = st.sampled_from(["read", "read", "write"])
claim = st.one_of(
    st.builds(Claim, st.just("path"), paths, access),
    st.builds(Claim, st.just("path"), paths, access, paths, st.sampled_from([None, "1:1", "1:2"])),
    st.builds(Claim, st.sampled_from(["session", "network"]), st.sampled_from("xy"), access),
    st.just(READS_ANYTHING),
)
claims = st.one_of(st.just("exclusive"), *[st.lists(claim, max_size=2)] * 2, st.tuples(claim))
batches = st.lists(claims, max_size=24)


def overlap(a, b):
    if READS_ANYTHING in (a, b):
        return True
    if a.kind != "path" or b.kind != "path":
        return (a.kind, a.key) == (b.kind, b.key)
    names = [[k.lower().rstrip("/") + "/" for k in (c.key, c.real_key) if k] for c in (a, b)]
    nested = any(x.startswith(y) or y.startswith(x) for x in names[0] for y in names[1])
    return nested or (a.inode_key is not None and a.inode_key == b.inode_key)


def conflict_by_definition(first, second):
    if "exclusive" in (first, second):
        return True
    return any(overlap(a, b) and "write" in (a.access, b.access) for a in first for b in second)


def ancestors(predecessors, index):
    found, queue = set(), [index]
    while queue:
        new = set(predecessors[queue.pop()]) - found
        found |= new
        queue += new
    return found


@given(batches)
def test_locks_find_exactly_the_conflicts_of_the_definition(batch):
    expected = [
        [i for i in range(j) if conflict_by_definition(batch[i], batch[j])]
        for j in range(len(batch))
    ]
    assert assign_dag_dependencies(batch) == expected
    for i, j in combinations(range(len(batch)), 2):
        assert conflicts(batch[i], batch[j]) == conflicts(batch[j], batch[i]) == (i in expected[j])


@pytest.mark.parametrize("name", SCHEDULERS)
@given(batch=batches)
def test_every_scheduler_orders_every_conflict_without_a_cycle(name, batch):
    plan = SCHEDULERS[name](batch)
    for index, earlier in enumerate(assign_dag_dependencies(batch)):
        assert set(earlier) <= ancestors(plan, index)
        assert index not in ancestors(plan, index)


@given(batches)
def test_eager_keeps_only_conflict_edges(batch):
    for before, earlier in zip(eager(batch), assign_dag_dependencies(batch), strict=True):
        assert set(before) <= set(earlier)


@given(batches)
def test_a_level_is_one_above_the_highest_earlier_conflict(batch):
    level = {index: n for n, members in enumerate(assign_dag_levels(batch)) for index in members}
    for index, earlier in enumerate(assign_dag_dependencies(batch)):
        assert level[index] == max((level[i] + 1 for i in earlier), default=0)


@pytest.mark.parametrize(
    ("batch", "levels", "dependencies", "waves"),
    [
        (
            [[writes("/x")], [writes("/x")], [writes("/y")]],
            [[0, 2], [1]],
            [[], [0], []],
            [[0], [1, 2]],
        ),
        ([[reads("/a")], [reads("/a")]], [[0, 1]], [[], []], [[0], [1]]),
        (
            [[reads("/a")], "exclusive", [reads("/b")]],
            [[0], [1], [2]],
            [[], [0], [1]],
            [[0], [1], [2]],
        ),
        (
            [[writes("/src/a")], [reads("/src")], [reads("/README")]],
            [[0, 2], [1]],
            [[], [0], []],
            [[0], [1, 2]],
        ),
        ([], [], [], []),
    ],
)
def test_the_worked_examples(batch, levels, dependencies, waves):
    assert assign_dag_levels(batch) == levels
    assert assign_dag_dependencies(batch) == dependencies
    assert assign_waves(batch) == waves


def test_barrier_schedulers_wait_for_the_whole_group_before():
    batch = [[writes("/x")], [writes("/y")], [writes("/x")], [writes("/z")]]
    assert eager(batch) == [(), (), (0,), ()]
    assert dag_v2(batch) == [(), (), (0, 1, 3), ()]
    assert waves_v1(batch) == [(), (), (0, 1), (0, 1)]
    assert sequential(batch) == [(), (0,), (1,), (2,)]


def test_paths_overlap_by_whole_segment_whatever_the_case_or_the_accents():
    assert conflicts([writes("/src")], [reads("/SRC/a")])
    assert conflicts([writes("/caf\u00e9")], [reads("/cafe\u0301")])
    assert not conflicts([writes("/src")], [reads("/src2")])
    assert conflicts([Claim("terminal", "t", "exclusive")], [])


@pytest.mark.parametrize(
    ("cap", "sizes"),
    [(2, [2, 2, 1]), (2.9, [2, 2, 1]), (0.5, [1] * 5)]
    + [(nothing, [5]) for nothing in (None, 0, -1, math.inf, math.nan)],
)
def test_a_cap_cuts_levels_into_chunks_and_leaves_the_key_alone(cap, sizes):
    batch = [[reads(f"/{n}")] for n in range(5)]
    plan = schedule_dag_levels(batch, cap)
    assert [len(level) for level in plan.levels] == sizes
    assert plan.plan_key == schedule_dag_levels(batch).plan_key


def test_the_plan_key_lists_each_calls_sorted_claims():
    key = schedule_dag_levels(["exclusive", [writes("/b"), reads("/a")], []]).plan_key
    assert key == (
        'E,C[{"kind":"path","key":"/a","access":"read"},'
        '{"kind":"path","key":"/b","access":"write"}],C[],'
    )


@pytest.mark.parametrize(
    "pattern",
    [
        lambda n: [writes("/same")],
        lambda n: [writes(f"/src/{n}")] if n % 2 else [reads("/src")],
        lambda n: [reads(f"/{n}")] if n % 10 else "exclusive",
    ],
)
def test_a_long_chain_of_conflicts_has_a_linear_number_of_edges(pattern):
    assert sum(map(len, eager([pattern(n) for n in range(1000)]))) <= 2000
