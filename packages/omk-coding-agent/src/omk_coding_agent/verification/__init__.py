"""Done means proved: omk runs the user's checks itself, on the files that the model leaves."""

from omk_coding_agent.runner.extension import Extension
from omk_coding_agent.runner.hook_events import BeforeAgentStart, BeforeSettle, PromptEnd
from omk_coding_agent.runner.ports.verifier import Verifier
from omk_coding_agent.verification.feature import Verification


def setup(omk: Extension) -> None:
    verification = Verification(omk)
    omk.runtime.ports.provide(Verifier, lambda: verification)
    omk.on(BeforeAgentStart, verification.begin)
    omk.on(BeforeSettle, verification.settle)
    omk.on(PromptEnd, verification.end)
    omk.register_command("verify", verification.command, "Run the checks now")
