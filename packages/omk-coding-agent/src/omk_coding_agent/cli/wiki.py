"""`omk wiki`."""

import os
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any, Literal, TypeAlias

import anyio
import click
from msgspec.structs import replace

from okf_harness_core import OkfError, to_wire
from omk_coding_agent.cli.flags import options_from
from omk_coding_agent.cli.run import run as run_command
from omk_coding_agent.frontends.headless import report_progress
from omk_coding_agent.frontends.process import run_process
from omk_coding_agent.frontends.stderr import StderrUi, printable, say
from omk_coding_agent.redactor import Redactor, secret_values
from omk_coding_agent.runner.prompt_result import PromptResult
from omk_coding_agent.runner.runtime import Runtime
from omk_coding_agent.settings.files import ConfigError
from omk_coding_agent.settings.places import Places
from omk_coding_agent.storage import encode_json
from omk_coding_agent.wiki import REPOSITORY_WIKI, find_workspace, generation, jobs
from omk_coding_agent.wiki import ingest as ingesting
from omk_coding_agent.wiki.corpus import check_corpus, open_corpus
from omk_coding_agent.wiki.last_update import corpus_digest

Outcome: TypeAlias = tuple[PromptResult, object, str]
"""How the run ended, and what to print for a script and for a person."""

_TAKES_OPTIONS: dict[str, Any] = {"context_settings": {"ignore_unknown_options": True}}
_NOT_FOR_A_JOB = ("mode", "resume", "best_of", "export", "list_models")
_json_flag = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def _words(metavar: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    return click.argument("words", metavar=metavar, nargs=-1, type=click.UNPROCESSED)


@click.group("wiki")
def command() -> None:
    """Ask and extend an OKF wiki, or keep a wiki of this repository.

    The commands that use a model take the options of omk -p, such as --model and --max-cost.
    """


@command.command(**_TAKES_OPTIONS)
@_json_flag
@_words("QUESTION")
def ask(words: tuple[str, ...], as_json: bool) -> None:
    """Answer from the wiki, with sources. Exit 3 if the citations do not hold."""
    job = _Job("ask", words)
    if not (question := " ".join(job.words).strip()):
        raise click.UsageError("Give a question.")

    async def work(runtime: Runtime) -> Outcome:
        result, answer = await jobs.ask(runtime, question)
        if answer is None:
            return result, None, ""
        rows = [f"  {page}  {' '.join(ids)}".rstrip() for page, ids in answer.sources.items()]
        return result, answer, "\n".join([answer.text, *(["", "Sources:", *rows] if rows else [])])

    job.run(work, as_json)


@command.command(**_TAKES_OPTIONS)
@_json_flag
@_words("SOURCE")
def ingest(words: tuple[str, ...], as_json: bool) -> None:
    """Register a file or a URL and work it into the wiki: all of it, or nothing."""
    job = _Job("ingest", words)
    if len(job.words) != 1:
        raise click.UsageError("Give one file or URL.")

    async def work(runtime: Runtime) -> Outcome:
        result, done = await ingesting.ingest(runtime, job.words[0])
        source, earlier = done.registration.source, done.registration.revises
        if done.verdict is None:
            return result, done, f"{source.id} is registered, and not ingested."
        lines = [result.text, "", f"Ingested {source.original} as {source.id}:"]
        lines += (f"  {change.change} {change.path}" for change in done.verdict.changes)
        if earlier:
            lines.append(f"It seems to revise {earlier}. See okfh source diff {source.id}.")
        return result, done, "\n".join(lines)

    job.run(work, as_json, cwd=find_workspace(Path.cwd()))


@command.command(**_TAKES_OPTIONS)
@_json_flag
@_words("[WISHES]")
def build(words: tuple[str, ...], as_json: bool) -> None:
    """Write anchored pages about this repository into openwiki/."""
    _generate(_Job("build", words), "build", as_json)


@command.command(**_TAKES_OPTIONS)
@_json_flag
@_words("[WISHES]")
def update(words: tuple[str, ...], as_json: bool) -> None:
    """Rewrite the pages whose code has changed, and no others."""
    job = _Job("update", words)
    if generation.needs_update(open_corpus(Places.find())):
        _generate(job, "update", as_json)
    else:
        _print(0, None, generation.Generated([], []), "No page is sealed.", as_json)


@command.command()
@_json_flag
def check(as_json: bool) -> None:
    """Check openwiki/ without a model. Exit 1 if it must not be trusted."""
    corpus = open_corpus(Places.find())
    issues = anyio.run(check_corpus, corpus, Redactor(secret_values(os.environ)))
    errors = sum(issue.severity == "error" for issue in issues)
    lines = [f"{issue.severity}: {issue.code}: {issue.message}" for issue in issues]
    if corpus.root.exists():
        lines.append(f"{REPOSITORY_WIKI}/ {'fails' if errors else 'passes'} its check.")
    data = {"issues": issues, "corpusDigest": corpus_digest(corpus.root)}
    _print(int(bool(errors)), None, data, "\n".join(lines), as_json)
    raise SystemExit(int(bool(errors)))


def _generate(job: "_Job", name: Literal["build", "update"], as_json: bool) -> None:
    async def work(runtime: Runtime) -> Outcome:
        result, done = await generation.generate(runtime, name, " ".join(job.words))
        lines = [f"Wrote {REPOSITORY_WIKI}/{page}.md" for page in done.written]
        lines += (f"Removed {REPOSITORY_WIKI}/{page}.md" for page in done.removed)
        if result.exit_code:
            lines.append(f"The wiki is not trusted until omk wiki {name} has finished.")
        return result, done, "\n".join(lines)

    job.run(work, as_json, cwd=open_corpus(Places.find()).repository)


class _Job:
    """A command line that holds the options of `omk -p` among its own words."""

    def __init__(self, name: str, arguments: tuple[str, ...]) -> None:
        parsed = run_command.make_context(f"omk wiki {name}", list(arguments))
        self._flags = parsed.params
        self._options = options_from(self._flags, parsed.obj.extension_flags)
        self.words = [word for word in parsed.obj.messages if type(word) is str]
        if parsed.obj.files:
            raise click.UsageError(f"omk wiki {name} takes no @FILE.")
        if unfit := next((flag for flag in _NOT_FOR_A_JOB if self._flags[flag]), None):
            raise click.UsageError(f"omk wiki {name} takes no --{unfit.replace('_', '-')}.")

    def run(
        self, work: Callable[[Runtime], Awaitable[Outcome]], as_json: bool, cwd: Path | None = None
    ) -> None:
        async def front_end(runtime: Runtime) -> int:
            report_progress(runtime, verbose=self._flags["verbose"])
            try:
                result, data, text = await work(runtime)
            except OkfError as error:
                raise ConfigError(f"{error.message} {error.hint or ''}".rstrip()) from None
            _print(result.exit_code, result.error, data, text, as_json)
            return result.exit_code

        raise SystemExit(run_process(replace(self._options, cwd=cwd), StderrUi(), front_end))


def _print(exit_code: int, error: str | None, data: object, text: str, as_json: bool) -> None:
    if as_json:
        click.echo(encode_json({"ok": not exit_code, "data": to_wire(data), "error": error}))
    elif text:
        click.echo(printable(text))
    if error:
        say(f"omk: {error}")
