"""`--best-of N`: attempts in copies of the workspace, and an advisory judge to pick among them."""

from omk_coding_agent.best_of.contest import prompt_best_of
from omk_coding_agent.best_of.judge import Candidate, Choice, Criterion, choose_with_advisory_judge

__all__ = ["Candidate", "Choice", "Criterion", "choose_with_advisory_judge", "prompt_best_of"]
