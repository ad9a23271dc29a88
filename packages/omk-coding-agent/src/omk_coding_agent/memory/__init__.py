"""Verified memory: statements about the code that are served only while that code is unchanged."""

from omk_coding_agent.runner.extension import Extension


def setup(omk: Extension) -> None:
    from omk_coding_agent.memory.feature import attach

    attach(omk)
