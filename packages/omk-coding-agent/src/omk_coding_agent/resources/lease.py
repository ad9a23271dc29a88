"""The governor's hold on one prompt, with its retries and continuations."""

import anyio
from msgspec.structs import replace

from omk_agent_core.agent import Agent
from omk_coding_agent.resources.governor import Governor

RENEW_SECONDS = 5.0


class Lease:
    def __init__(self, governor: Governor, agent: Agent, prompt_run_id: str) -> None:
        self._governor = governor
        self._agent = agent
        self._users_cap = agent.execution.max_concurrency
        self._held = True
        governor.journal.prompt_run_id = prompt_run_id
        governor.journal.record("resource_lease_acquired", enforcing=governor.enforcing)

    async def renew(self) -> None:
        cap = (await self._governor.caps()).max_tool_concurrency
        if self._held:
            self._set_cap(min(cap, self._users_cap or cap))

    async def keep(self) -> None:
        """Follow the machine until cancelled: a prompt may run for hours."""
        while True:
            await anyio.sleep(RENEW_SECONDS)
            await self.renew()

    def release(self, outcome: str) -> None:
        """Only the first call counts, so a late one cannot undo a later lease."""
        if self._held:
            self._held = False
            self._set_cap(self._users_cap)
            journal = self._governor.journal
            journal.record("resource_lease_released")
            journal.record("prompt_settled", outcome=outcome)
            journal.prompt_run_id = None

    def _set_cap(self, cap: int | None) -> None:
        if self._governor.enforcing:
            self._agent.execution = replace(self._agent.execution, max_concurrency=cap)
