"""`omk compare`, and its statistics."""

import json
from datetime import UTC, datetime
from math import inf

import pytest
from hypothesis import given
from hypothesis import strategies as st

from omk_agent_core.providers import Fail, Pause, ScriptedProvider, call
from omk_coding_agent.comparison.manifest import read_manifest
from omk_coding_agent.comparison.markdown import to_markdown
from omk_coding_agent.comparison.report import build_report
from omk_coding_agent.comparison.statistics import analyse, finding
from omk_coding_agent.comparison.trials import Runner, schedule
from omk_coding_agent.runner.ui import Ui
from omk_coding_agent.settings.files import ConfigError
from omk_coding_agent.significance import mcnemar_exact
from omk_rig import calls

pytestmark = pytest.mark.anyio


@pytest.fixture(autouse=True)
def own_cache(monkeypatch):
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)


def table(both, won, lost, neither):
    kinds = {(True, True): both, (False, True): won, (True, False): lost, (False, False): neither}
    return [pair for pair, count in kinds.items() for _ in range(count)]


def write_manifest(rig, candidate, count=1, **more):
    (rig.project / "guard").write_text("x")
    task = {"workspace": "../project", "prompt": "rhubarb", "checks": ["test -e quince"]}
    data = {
        "name": "trial",
        "minimumEffect": 0.1,
        "configurations": {"plain": {}, "new": candidate},
        "tasks": [{"id": f"t{number}", "protect": ["guard"], **task} for number in range(count)],
    }
    path = rig.home / "manifest.json"
    path.write_text(json.dumps(data | more))
    return path


async def compared(rig, path, script):
    manifest = read_manifest(path)
    rig.model = ScriptedProvider(script)
    runner = Runner(manifest, Ui(), agent_dir=rig.agent_dir, provider=rig.model)
    pair = await runner.pair(manifest.tasks[0], ["plain", "new"])
    return build_report(manifest, [pair], datetime(2026, 1, 2, tzinfo=UTC), "digest")


@pytest.mark.parametrize(
    ("counts", "p"), [((0, 0), 1), ((3, 3), 1), ((0, 5), 1 / 16), ((12, 2), 212 / 2**14)]
)
def test_the_test_is_the_exact_binomial_one(counts, p):
    assert mcnemar_exact(*counts) == mcnemar_exact(*counts[::-1]) == p


def test_the_test_copes_with_more_pairs_than_a_float_can_count_outcomes_of():
    assert mcnemar_exact(1000, 1100) == pytest.approx(0.0307, abs=1e-4)


@pytest.mark.parametrize(
    ("counts", "interval"),
    [((36, 12, 2, 0), (0.0569, 0.3404)), ((20, 12, 2, 16), (0.0562, 0.3292))],
)
def test_the_interval_has_known_values(counts, interval):
    """From SciPy's Wilson intervals of the two rates, combined by Newcombe's formula."""
    assert analyse(table(*counts), 0.95).interval == pytest.approx(interval, abs=1e-4)


@given(st.lists(st.tuples(st.booleans(), st.booleans()), min_size=1, max_size=60))
def test_the_interval_holds_the_difference_and_mirrors_when_the_sides_swap(pairs):
    analysis, swapped = analyse(pairs, 0.95), analyse([pair[::-1] for pair in pairs], 0.95)
    low, high = analysis.interval
    assert -1 <= low <= analysis.difference + 1e-12 <= high + 2e-12
    assert low < high <= 1
    assert swapped.interval == pytest.approx((-high, -low))


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        ((0, 5, 0, 0), "inconclusive"),
        ((3, 0, 0, 0), "inconclusive"),
        ((0, 6, 0, 0), "candidate-better"),
        ((20, 1, 10, 0), "baseline-better"),
        ((200, 8, 0, 200), "equivalent"),
    ],
)
def test_a_finding_needs_both_significance_and_the_minimum_effect(counts, expected):
    assert finding(analyse(table(*counts), 0.95), 0.95, 0.1) == expected


def test_the_order_follows_the_seed_and_each_side_goes_first_equally_often(rig):
    def order(seed):
        manifest = read_manifest(write_manifest(rig, {}, 20, seed=seed))
        return [(task.id, names[0]) for task, names in schedule(manifest)]

    assert order(1) == order(1) != order(2)
    assert len(dict(order(1))) == 20
    assert [first for _, first in order(1)].count("new") == 10


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"configurations": {"a": {}, "b": {"modle": "x"}}}, "modle"),
        ({"configurations": {"a": {}}}, "length >= 2"),
        ({"common": {"settings": {"limits": {"maxCost": "a lot"}}}}, "maxCost"),
        ({"tasks": [{"id": "a", "workspace": "gone", "prompt": "p", "checks": ["c"]}]}, "gone"),
        ({"tasks": [{"id": "a", "workspace": ".", "prompt": "p", "checks": ["c"]}] * 2}, "two"),
        ({"name": "../elsewhere"}, "name"),
    ],
)
def test_a_mistake_in_the_manifest_is_named_before_any_run(rig, change, cause):
    with pytest.raises(ConfigError, match=cause):
        read_manifest(write_manifest(rig, {}, **change))


async def test_a_run_sees_the_checks_only_if_its_configuration_says_so(rig):
    script = ["It passes.", "It passes.", call("write", path="quince", content=""), "Now it does."]
    report = await compared(rig, write_manifest(rig, {"verify": True}, 2), script)
    runs = report["pairs"][0]["runs"]
    assert (runs["plain"]["outcome"], runs["new"]["outcome"]) == ("fail", "pass")
    assert ["quince" in str(each.messages) for each in rig.model.requests[:2]] == [False, True]
    assert report["conclusion"] == "incomplete"
    assert [path.name for path in rig.project.iterdir()] == ["guard"]


async def test_cheating_and_timeouts_stay_in_the_count_and_unequal_sides_conclude_nothing(rig):
    cheat = [call("write", path=name, content="y") for name in ("quince", "guard")]
    candidate = {"settings": {"limits": {"maxCost": 5}}, "excludeTools": ["bash"]}
    path = write_manifest(rig, candidate, timeoutSeconds=1)
    report = await compared(rig, path, [Pause(inf), cheat, "done"])
    runs = report["pairs"][0]["runs"]
    assert (runs["plain"]["ended"], runs["plain"]["outcome"]) == ("timeout", "fail")
    assert runs["new"]["outcome"] == "fail"
    assert "Non-comparative: the two sides differed in budget, tool perm" in to_markdown(report)


@pytest.mark.parametrize("kind", ["auth", "quota"])
async def test_an_outage_is_not_taken_for_a_draw(rig, kind):
    with pytest.raises(ConfigError, match="failed in both runs"):
        await compared(rig, write_manifest(rig, {}), [Fail("no", kind)] * 2)


def test_the_command_writes_a_dated_report_with_nothing_private_in_it(rig):
    rig.serve([calls(("write", {"path": "quince", "content": ""})), {"text": "medlar"}], loop=True)
    settings = {"agent": {"toolScheduler": "dag-v2"}, "mine": {"token": "sloe", "/damson": 1}}
    path = write_manifest(rig, {"settings": settings, "appendSystemPrompt": ["gooseberry"]})
    done = rig.run("compare", path, "--json", "--seed", 7)
    assert done.returncode == 0, done.stderr
    report = json.loads(done.stdout)
    assert (report["conclusion"], report["analysis"]["bothPassed"]) == ("inconclusive", 1)
    assert report["pairs"][0]["runs"]["new"]["costUsd"] > 0
    written = sorted(rig.home.glob(f"trial-{report['date'][:10]}-*"))
    assert [file.suffix for file in written] == [".json", ".md"]
    for text in map(type(path).read_text, written):
        assert "dag-v2" in text
        assert "--seed 7" in text
        for word in ("rhubarb", "quince", "medlar", "sloe", "damson", "gooseberry", "test-key"):
            assert word not in text
        assert str(rig.home.parent) not in text
