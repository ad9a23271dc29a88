"""A prompt as the command line hands it to a front end."""

from collections.abc import Callable
from typing import TypeAlias

from omk_agent_core.messages import Image
from omk_agent_core.records import Record
from omk_coding_agent.runner.services import Services


class Prompt(Record, frozen=True):
    text: str
    images: tuple[Image, ...] = ()


PromptSource: TypeAlias = Callable[[Services], list[Prompt]]
"""Asked once settings and extensions have loaded, since both shape the prompts."""
