import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from omk_coding_agent.routing.classifier import CLASSES, LADDER, classify
from omk_coding_agent.routing.resolver import Hint, rank, resolve


def verdict(task_class, band="high"):
    return replace(classify("hello"), task_class=task_class, confidence_band=band)


@pytest.mark.parametrize(
    ("task_class", "options", "level"),
    [
        ("trivial", {}, "minimal"),
        ("simple-edit", {}, "low"),
        ("code-gen", {}, "medium"),
        ("debug", {}, "high"),
        ("plan", {}, "xhigh"),
        ("plan", {"lane": "planner", "bias": 2}, "max"),
        ("review", {"lane": "explorer"}, "medium"),
        ("trivial", {"bias": 9}, "medium"),
        ("trivial", {"hint": Hint("max", 0.7)}, "medium"),
        ("trivial", {"hint": Hint("max", 0.69)}, "minimal"),
        ("plan", {"supported": ["off", "low", "high"]}, "high"),
        ("trivial", {"supported": ["off", "low", "high"]}, "low"),
    ],
)
def test_the_level_follows_class_lane_bias_hint_and_model(task_class, options, level):
    assert resolve(verdict(task_class), **options) == level


@given(st.sampled_from(CLASSES), st.integers(-3, 3), st.sets(st.sampled_from(LADDER), min_size=1))
def test_uncertainty_never_lowers_the_level_and_the_model_supports_it(task_class, bias, levels):
    supported = sorted(levels, key=rank)
    sure, unsure = (resolve(verdict(task_class, b), supported, bias=bias) for b in ("high", "low"))
    assert rank(sure) <= rank(unsure)
    assert {sure, unsure} <= levels


def test_low_confidence_adds_a_step():
    assert resolve(verdict("code-gen", "low")) == "high"
