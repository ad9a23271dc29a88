"""The first prompt: `@file` arguments, piped input and the first message together."""

import os
import select
import sys

from omk_agent_core.messages import Image
from omk_agent_core.tools import ToolError
from omk_coding_agent.cli.words import Words
from omk_coding_agent.frontends.prompts import Prompt
from omk_coding_agent.frontends.stderr import say
from omk_coding_agent.runner.services import Services
from omk_coding_agent.settings.files import ConfigError, UsageError
from omk_coding_agent.settings.options import WordAfterFlag
from omk_coding_agent.tools.files import attach_file

STDIN_WAIT_SECONDS = 2
MAX_STDIN_BYTES = 32 * 2**20


def read_piped(words: Words, *, has_task: bool) -> str:
    """What was piped in. With a prompt in hand, a silent pipe is not waited on for ever."""
    if sys.stdin is None or (sys.stdin.isatty() and not words.wait_for_stdin):
        return ""
    can_do_without = (words.messages or words.files or has_task) and not words.wait_for_stdin
    if can_do_without and not select.select([sys.stdin], [], [], STDIN_WAIT_SECONDS)[0]:
        say(f"omk: Nothing was piped in within {STDIN_WAIT_SECONDS} s. Add - to wait for it.")
        return ""
    data = sys.stdin.buffer.read(MAX_STDIN_BYTES + 1)
    if len(data) > MAX_STDIN_BYTES:
        raise UsageError(f"More than {MAX_STDIN_BYTES // 2**20} MiB was piped in.")
    return data.decode("utf-8-sig", errors="replace").strip("\r\n")


def build_prompts(words: Words, piped: str, services: Services) -> list[Prompt]:
    messages = [
        os.fsencode(word).decode(errors="replace")
        for word in words.messages
        if word.strip() and not (isinstance(word, WordAfterFlag) and word.taken)
    ]
    parts: list[str] = []
    images: list[Image] = []
    for argument in words.files:
        try:
            attachment = attach_file(
                argument,
                services.places.cwd,
                auto_resize_images=services.settings.images.auto_resize,
                block_images=services.settings.images.block_images,
            )
        except ToolError as error:
            raise ConfigError(f"Cannot attach {argument}: {error}") from None
        parts.append(attachment.text.rstrip("\n"))
        images += [attachment.image] if attachment.image else []
    if piped.strip():
        parts.append(f"<stdin>\n{piped}\n</stdin>" if messages else piped)
    if not parts:
        return [Prompt(message) for message in messages]
    # A command is recognised only at the start, so what is attached follows it.
    is_command = bool(messages) and messages[0].startswith("/")
    first = "\n".join([*messages[:1], *parts] if is_command else [*parts, *messages[:1]])
    return [Prompt(first, tuple(images)), *map(Prompt, messages[1:])]
