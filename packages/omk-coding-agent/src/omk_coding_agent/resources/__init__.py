"""Resource governance: how much may run at once, given the memory, disk and CPU that are left."""

from functools import cache
from typing import TYPE_CHECKING

import anyio

from omk_coding_agent.resources.mode import ENFORCING, SECTION, read_mode
from omk_coding_agent.runner.extension import Extension
from omk_coding_agent.runner.hook_events import BeforeAgentStart, PromptEnd

if TYPE_CHECKING:
    from omk_coding_agent.resources.governor import Governor
    from omk_coding_agent.resources.lease import Lease

OBSERVE_AFTER_SECONDS = 0.25
"""In `observe`, a prompt that is over sooner pays for no probe, and leaves no record."""


def setup(omk: Extension) -> None:
    section = omk.services.settings.merged.get(SECTION, {})
    mode, _ = read_mode(section)

    @cache
    def governor() -> "Governor":
        from omk_coding_agent.resources.governor import Governor

        made = Governor(section, omk.services.places)
        omk.runtime.cleanup.callback(made.journal.close)
        for error in made.policy.errors:
            omk.ui.notify(error, "warning")
        return made

    async def show(what: str) -> str:
        from omk_coding_agent.resources.display import resource_command

        return await resource_command(governor(), what)

    omk.register_command("resource", show, "Show the machine's pressure, or its probe or policy")
    if mode in ENFORCING:
        from omk_coding_agent.runner.ports.permits import Permits

        omk.runtime.ports.provide(Permits, governor)
        omk.services.shell.admission = governor().admit
    if mode == "off":
        return

    lease: Lease | None = None
    watching = anyio.CancelScope()

    async def acquire(prompt_run_id: str) -> None:
        from omk_coding_agent.resources.lease import Lease

        nonlocal lease
        omk.services.shell.admission = governor().admit
        lease = Lease(governor(), omk.conversation.agent, prompt_run_id)
        await lease.renew()

    @omk.on(BeforeAgentStart)
    async def begin(event: BeforeAgentStart) -> None:
        nonlocal watching
        scope = watching = anyio.CancelScope()

        async def watch() -> None:
            with scope:
                if mode == "observe":
                    await anyio.sleep(OBSERVE_AFTER_SECONDS)
                    await acquire(event.prompt_run_id)
                if lease:
                    await lease.keep()

        if mode in ENFORCING:
            await acquire(event.prompt_run_id)
        omk.runtime.spawn(watch)

    @omk.on(PromptEnd)
    def end(event: PromptEnd) -> None:
        nonlocal lease
        watching.cancel()
        if lease:
            lease.release(event.outcome)
        lease = None
