"""A prompt as the command line hands it to a front end."""

from collections.abc import Callable
from typing import TypeAlias

from omk_agent_core.messages import Image
from omk_agent_core.records import Record
from omk_coding_agent.runner.ports.verifier import Verifier
from omk_coding_agent.runner.runtime import Runtime
from omk_coding_agent.runner.services import Services


class Prompt(Record, frozen=True):
    text: str
    images: tuple[Image, ...] = ()


PromptSource: TypeAlias = Callable[[Services], list[Prompt]]
"""Asked once settings and extensions have loaded, since both shape the prompts."""


def prompts_from(source: PromptSource, runtime: Runtime) -> list[Prompt]:
    """Without any, the goal of a task file is the prompt."""
    verifier = runtime.ports.get(Verifier)
    goal = verifier.goal if verifier else None
    return source(runtime.services) or ([Prompt(goal)] if goal else [])
