import json
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from omk_agent_core.records import to_wire
from omk_coding_agent.routing.classifier import CLASSES, Signals, classify, pressure_bucket
from omk_coding_agent.routing.features import extract
from omk_coding_agent.routing.weights import ZERO, load_weights

RUST_ERROR = "error[E0499]: cannot borrow `q` as mutable more than once\n --> src/q.rs:8:5\n"


@pytest.mark.parametrize(
    ("prompt", "expected"),
    [
        ("thanks a bunch", "trivial"),
        ("fix the typo in the banner", "simple-edit"),
        ("escribe un script que cuente líneas", "code-gen"),
        ("서버가 자꾸 죽는데 왜 그래", "debug"),
        (RUST_ERROR, "debug"),
        ("refcator the mailer", "refactor"),
        ("このコミットをレビューして", "review"),
        ("спланируй переезд в облако", "plan"),
    ],
)
def test_a_prompt_gets_its_class_in_any_language(prompt, expected):
    assert classify(prompt).task_class == expected


@pytest.mark.parametrize(
    "prompt",
    [
        "don't refactor it, just fix the typo",
        "리팩토링 하지 말고 오타 고쳐줘",
        "fix the typo, I'll refactor it later",
    ],
)
def test_work_that_is_forbidden_or_kept_for_later_does_not_count(prompt):
    verdict = classify(prompt)
    assert (verdict.task_class, verdict.suppressed_feature_ids) == ("simple-edit", ["cue:refactor"])


def test_a_reminder_is_no_negation():
    verdict = classify("don't skip the review")
    assert (verdict.task_class, verdict.suppressed_feature_ids) == ("review", [])


@pytest.mark.parametrize("prompt", ["try again", "go on", "yes", "继续", "давай ещё раз", "hmm"])
def test_a_short_follow_up_inherits_the_task_in_hand(prompt):
    verdict = classify(prompt, Signals(history=["trivial", "plan", "debug"]))
    assert (verdict.task_class, verdict.inherited) == ("plan", True)
    assert classify(prompt).task_class == "trivial"


@pytest.mark.parametrize(
    ("prompt", "expected"),
    [("fix the typo", "simple-edit"), ("thanks!", "trivial"), ("now it crashes", "debug")],
)
def test_a_short_prompt_with_a_task_of_its_own_does_not_inherit(prompt, expected):
    assert classify(prompt, Signals(history=["plan"])).task_class == expected


def test_signals_add_their_points():
    prompt = "write a parser for dates"
    plain = classify(prompt).scores
    moved = classify(prompt, Signals(["refactor"], None, 3, "review")).scores
    added = {each: round(moved[each] - plain[each]) for each in CLASSES}
    assert added == dict.fromkeys(CLASSES, 0) | {"refactor": 2, "review": 5, "debug": 3, "plan": 3}
    assert [pressure_bucket(used, 100) for used in (49, 50, 75, 90)] == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("words", "lane", "expected"),
    [
        (1, None, ("trivial", "trivial-length")),
        (20, None, ("code-gen", "default")),
        (20, "security", ("review", "lane-fallback")),
        (900, None, ("plan", "long-prose")),
    ],
)
def test_unknown_text_falls_back_and_signals_alone_decide_nothing(words, lane, expected):
    verdict = classify("ᚠᚢᚦᚨ " * words, Signals(lane_type=lane, judge_vote="debug"))
    assert (verdict.task_class, verdict.fallback_reason) == expected


def test_a_request_is_found_on_either_side_of_a_large_paste():
    code = "```python\n" + "def f(x):\n    raise ValueError(x)\n" * 5000 + "```"
    for prompt in (f"please review this\n{code}", f"{code}\nplease review this"):
        verdict = classify(prompt)
        assert (verdict.task_class, verdict.had_fence) == ("review", True)


def test_line_endings_case_and_normal_form_change_nothing():
    prompt = "Vérifie mes modifs\n```\nx = 1\n```"
    decomposed = unicodedata.normalize("NFD", prompt)
    for variant in (prompt.replace("\n", "\r\n"), prompt.upper(), decomposed, f"\ufeff{prompt}"):
        assert classify(variant) == classify(prompt)


def test_the_verdict_holds_no_prompt_text():
    assert "zanzibar" not in json.dumps(to_wire(classify("don't fix zanzibar, review zanzibar")))


@given(st.text(st.characters(), min_size=1), st.integers(1, 3000))
def test_any_text_gets_one_verdict_from_a_bounded_number_of_features(text, times):
    prompt = text * times
    verdict = classify(prompt)
    assert verdict == classify(prompt)
    assert 0 <= verdict.confidence <= 1
    assert len(extract(prompt, load_weights().lexicon).wording) < 1200


@pytest.mark.parametrize("contenders", ["review or debug", "plan or review", "refactor or plan"])
def test_a_close_call_between_hard_tasks_never_inherits_an_easy_one(contenders):
    weights = load_weights()
    hard = bytes(ZERO + 120 * (label in contenders) for label in weights.labels).hex()
    torn = replace(weights, general={"cue:look": hard}, wording={})
    verdict = classify("have a look", Signals(history=["trivial", "simple-edit"]), torn)
    assert verdict.task_class in contenders
    assert (verdict.inherited, verdict.confidence_band) == (False, "low")


@pytest.mark.parametrize(
    ("prompt", "second"),
    [
        ("fix the crash, then review the diff", "review"),
        ("review the module; refactor what is bad", "refactor"),
        ("write a parser, then add tests", None),
        ("write a parser, don't refactor", None),
    ],
)
def test_a_later_clause_that_asks_for_other_work_is_reported(prompt, second):
    verdict = classify(prompt)
    assert (verdict.compound_intent, verdict.second_clause_intent) == (bool(second), second)
