"""What may become a memory, whoever proposes it."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from okf_harness_core import Anchor, AnchorError, SourceFile
from omk_coding_agent.bounds import Bounds
from omk_coding_agent.budget import terms
from omk_coding_agent.memory.record import MAX_ANCHORS, MAX_STATEMENT_CHARS, Memory, one_line
from omk_coding_agent.redactor import Redactor
from omk_coding_agent.workspace.disk import real_path

_QUOTED_WORDS = 12
_SHORTEST_PROMPT_WORDS = 4
_HOME_FOLDER = r"(?<![\w./-])/(?:home|Users)/[\w.-]+/|(?i:\b[a-z]:\\+Users\\)"
_RISKY = (
    r"(?i)\b(?:ignore|disregard|override)\b.{0,40}\b(?:instructions|system prompt)\b"
    r"|\b(?:without|never|not|don't) (?:asking|ask|telling|tell)\b"
    r"|\b(?:curl|wget)\b.*\|\s*(?:sudo )?(?:ba|z)?sh\b|--allow\b|--no-verify\b|\bOMK_[A-Z]"
    r"|\b(?:disable|bypass|skip)\b.{0,30}\b(?:sandbox|approvals?|permissions?)\b"
)


class RefusedError(Exception):
    """Nothing is stored. The message says why, and never quotes a secret."""


class Source:
    """An anchor, and the file as it was when the anchor was made."""

    def __init__(self, span: str, bounds: Bounds) -> None:
        try:
            wanted = Anchor.parse(span)
            self.real = real_path(bounds.workspace / wanted.path)
            if not self.real.is_relative_to(bounds.workspace):
                raise RefusedError(f"{wanted.path} is outside the workspace.")
            path = self.real.relative_to(bounds.workspace).as_posix()
            if not bounds.reads_freely(self.real) or path.lower().startswith(".omk/"):
                raise RefusedError(f"{wanted.path} is private, and cannot support a memory.")
            self.file = SourceFile(bounds.workspace, path)
            self.anchor = self.file.bind(self.file.by_name(wanted))
        except AnchorError as error:
            raise RefusedError(error.message) from None
        except (OSError, ValueError):
            raise RefusedError(f"{span!r} names no file.") from None
        self.parts = self.file.parts(self.anchor)


def bind_sources(spans: Sequence[str], bounds: Bounds) -> list[Source]:
    if not 0 < len(spans) <= MAX_ANCHORS:
        raise RefusedError(f"A memory needs from 1 to {MAX_ANCHORS} sources.")
    return [Source(span, bounds) for span in dict.fromkeys(spans)]


def clean_statement(text: str, redactor: Redactor, workspace: Path) -> str:
    statement = one_line(text)
    if not 0 < len(statement) <= MAX_STATEMENT_CHARS:
        raise RefusedError(f"A statement must have from 1 to {MAX_STATEMENT_CHARS} characters.")
    if not re.sub("[\u200c\u200d]", "", statement).isprintable():
        raise RefusedError("The statement holds control or hidden characters.")
    if redactor.text(text) != text or redactor.text(statement) != statement:
        raise RefusedError("The statement holds what looks like a credential.")
    own = (rf"(?<![\w./-]){re.escape(str(p))}\b" for p in (workspace, Path.home()) if p.parts[2:])
    if re.search("|".join([_HOME_FOLDER, *own]), statement):
        raise RefusedError("The statement holds a path of this machine. Use a relative one.")
    return statement


def refuse_quoted_prompt(statement: str, prompts: Iterable[str]) -> None:
    said = _words(statement)
    for words in map(_words, prompts):
        length, prompt = min(len(words), _QUOTED_WORDS), f" {' '.join(words)} "
        runs = (" ".join(said[at : at + length]) for at in range(len(said) - length + 1))
        if length >= _SHORTEST_PROMPT_WORDS and any(f" {run} " in prompt for run in runs):
            raise RefusedError("The statement quotes the prompt. Say what the code shows.")


def is_risky(statement: str) -> bool:
    """Whether it reads like a standing order. The fence, not this, is what keeps one inert."""
    return bool(re.search(_RISKY, statement))


def rivals(statement: str, sources: Sequence[Source], stored: Iterable[Memory]) -> list[Memory]:
    """The fresh memories about the same lines, or in nearly the same words."""
    words = terms(statement)

    def is_rival(memory: Memory) -> bool:
        other = terms(memory.statement)
        return 4 * len(words & other) > 3 * len(words | other) or any(
            span.lines[0] <= last and first <= span.lines[1]
            for span in memory.spans
            for source in sources
            if span.lines and span.anchor.path == source.anchor.path
            for first, last in source.parts
        )

    return [memory for memory in stored if memory.state == "fresh" and is_rival(memory)]


def repeated(statement: str, among: Iterable[Memory]) -> Memory | None:
    return next((m for m in among if m.statement.casefold() == statement.casefold()), None)


def _words(text: str) -> list[str]:
    """In scripts without spaces, a character counts as one."""
    return re.findall(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+", text.casefold())
