import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from omk_agent_core.messages import UserMessage
from omk_coding_agent.compaction.rules import HEADING, rules_block, stated_rules
from omk_coding_agent.compaction.summary import prose
from omk_coding_agent.redactor import Redactor
from omk_coding_agent.sessions.entries import MessageEntry

DECOMPOSED = unicodedata.normalize("NFD", "절대 삭제 금지")


def stated(text):
    return stated_rules([MessageEntry(id="e", message=UserMessage(text))], Redactor(), 10**6)


@pytest.mark.parametrize(
    ("text", "rules"),
    [
        ("\ufeffRULE: a\r\n * MUST b\nMUSTARD\nrule: c\nRULE: a", ["RULE: a", "* MUST b"]),
        ("규칙: 가\n절대 안 됨\n절대값\n반드시: 나", ["규칙: 가", "절대 안 됨", "반드시: 나"]),
        ('<file name="a">\nMUST a\n</file>\nMUST b\n</file>\nMUST c', ["MUST c"]),
        ("MUST a\nSee <stdin>\nNEVER b\n</stdin>", ["MUST a"]),
        ("MUST use <file x>\nNEVER read <stdin>\n", ["MUST use <file x>", "NEVER read <stdin>"]),
        ('File "<stdin>", line 1\nMUST a', ["MUST a"]),
        (DECOMPOSED, [DECOMPOSED]),
        ("```log\nNEVER reached\n```\nALWAYS a", ["ALWAYS a"]),
        ("RULE: password: required", ["RULE: password: required"]),
        (f"RULE: use sk-{'A1b2' * 8}", ["RULE: use [REDACTED]"]),
    ],
)
def test_only_marked_lines_that_the_user_typed_are_rules(text, rules):
    assert [each.rule.text for each in stated(text)] == rules


def test_every_rule_that_cannot_be_carried_has_its_reason():
    odd = ["MUST a\u2028b", "MUST omk:verbatim-rules-v1", "MUST " + "x" * 996, "REQUIREMENT:"]
    found = stated("\n".join([*odd, *(f"MUST {number}" for number in range(65))]))
    assert [n for n, each in enumerate(found) if each.problem] == [0, 1, 2, 3, 68]
    assert found[4].rule.source_line == 5


PIECES = [*rules_block([stated("MUST a")[0].rule]).split("\n"), HEADING.upper(), "\n", "\n## ", "x"]


@given(st.lists(st.sampled_from([*PIECES, "<read-files>", "</read-files>", "omk:", "verbatim-"])))
def test_a_models_text_can_never_pass_for_a_block(pieces):
    text = prose("".join(pieces)).lower()
    marks = ("omk:verbatim-rules", "omk:rule-source", "preserved rules", "read-files>")
    assert not any(mark in text for mark in marks)
