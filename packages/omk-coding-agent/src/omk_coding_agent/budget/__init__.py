"""The context planner: a pure function from items and a budget to what goes in, in which form."""

from omk_coding_agent.budget.forms import Extracts, pointer
from omk_coding_agent.budget.items import Budget, Choice, Form, Item, Plan, Source
from omk_coding_agent.budget.planner import plan
from omk_coding_agent.budget.text import content_hash, count_tokens, coverage, terms

__all__ = [
    "Budget",
    "Choice",
    "Extracts",
    "Form",
    "Item",
    "Plan",
    "Source",
    "content_hash",
    "count_tokens",
    "coverage",
    "plan",
    "pointer",
    "terms",
]
