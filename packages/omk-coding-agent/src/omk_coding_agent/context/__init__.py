"""The context budget, which is opt-in, and `/context`, which works with or without it."""

import os
from typing import TYPE_CHECKING

from omk_coding_agent.runner.extension import Extension
from omk_coding_agent.runner.ports.context_report import ContextReporter

if TYPE_CHECKING:
    from omk_coding_agent.context.governor import Governor
    from omk_coding_agent.context.report import Report


def setup(omk: Extension) -> None:
    governor: Governor | None = None
    if "contextBudget" in omk.services.settings.merged or os.environ.get("OMK_CONTEXT_GOVERNOR"):
        from omk_coding_agent.context.governor import attach

        governor = attach(omk)

    def report(prompt: str) -> "Report":
        from omk_coding_agent.context.report import explain

        return explain(omk.runtime, governor, prompt)

    omk.runtime.ports.provide(ContextReporter, lambda: report)
    omk.register_command(
        "context",
        lambda prompt: report(prompt).describe(),
        "Show what goes into the next request, in which form, and why.",
    )
