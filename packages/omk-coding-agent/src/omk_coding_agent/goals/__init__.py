"""Durable goals: an objective that outlives a session, and completes only on its checks."""

import os
from functools import cache
from typing import TYPE_CHECKING

from omk_coding_agent.runner.events import PromptSettled
from omk_coding_agent.runner.extension import Extension
from omk_coding_agent.runner.hook_events import BeforeAgentStart

if TYPE_CHECKING:
    from omk_coding_agent.goals.rounds import Rounds


def setup(omk: Extension) -> None:
    @cache
    def rounds() -> "Rounds":
        from omk_coding_agent.goals.rounds import Rounds

        made = Rounds(omk)
        omk.on(PromptSettled, made.settled)
        return made

    @omk.on(BeforeAgentStart)
    def begin(event: BeforeAgentStart) -> None:
        file = omk.services.places.project_dir / "goals" / "current.json"
        if os.path.lexists(file) and not omk.services.options.copy_of:
            rounds().begin(event)

    async def command(arguments: str) -> object:
        from omk_coding_agent.goals.slash import goal_command

        return await goal_command(omk, rounds(), arguments)

    omk.register_command("goal", command, "Show, set or run a goal that outlives the session")
