"""One compaction from its cut to its commit, and the summary of a branch that is left."""

import json
from collections.abc import Sequence
from itertools import takewhile

import anyio
from msgspec.structs import replace

from omk_agent_core.messages import ToolResultMessage, UserMessage
from omk_agent_core.providers.catalogue import context_window
from omk_agent_core.records import JsonObject
from omk_coding_agent.compaction.cut import find_cut, is_prompt, splits_turn
from omk_coding_agent.compaction.rulebook import Rulebook
from omk_coding_agent.compaction.rules import rules_block, without_rules, without_rules_block
from omk_coding_agent.compaction.settings import BranchSummarySettings
from omk_coding_agent.compaction.summariser import (
    TURN_OPENING,
    WHOLE,
    CompactionError,
    Summariser,
    SummaryError,
)
from omk_coding_agent.compaction.summary import Details, clip, compose, files_touched, prose
from omk_coding_agent.compaction.trigger import Trigger, Urgency
from omk_coding_agent.runner import hook_events as on
from omk_coding_agent.runner.ports.compactor import (
    CompactionEnd,
    CompactionResult,
    CompactionStart,
    Reason,
)
from omk_coding_agent.runner.runtime import Runtime
from omk_coding_agent.sessions.context import live_entries, messages_of
from omk_coding_agent.sessions.entries import (
    BranchSummary,
    Compaction,
    CustomEntry,
    Entry,
    MessageEntry,
)
from omk_coding_agent.sessions.stats import SIDE_USAGE, estimate_tokens
from omk_coding_agent.settings.files import ConfigError
from omk_coding_agent.storage import encode_json

_NO_SUMMARY = (
    "Later messages were dropped without a summary, as no model could write one. Look at the "
    "files to see how far the work has come."
)
_UNREAD = (
    "[Your last tool calls did run, but their results were too large for your context together, "
    "and you have not seen them. Do not repeat a call that changes something. Read less at a time: "
    "fewer calls in one reply, and parts of files.]"
)


class _DeclinedError(CompactionError):
    """By an extension."""


class _Span:
    """The live part of a branch, divided by a cut."""

    def __init__(self, live: Sequence[Entry]) -> None:
        self.previous = live[0] if live and isinstance(live[0], Compaction) else None
        self.summarised: Sequence[Entry] = ()
        self.kept = live[1:] if self.previous else live

    def cut(self, keep: int, room: int) -> None:
        entries = [*self.summarised, *self.kept]
        index = find_cut(entries, keep, room)
        self.summarised, self.kept = entries[:index], entries[index:]

    @property
    def narrative(self) -> str:
        return prose(self.previous.summary) if self.previous else ""

    def files(self, window: int) -> Details:
        entries = (self.previous, *self.summarised)
        earlier = (e.details for e in entries if isinstance(e, Compaction | BranchSummary))
        return files_touched(messages_of(self.summarised), earlier, min(8000, window // 10))


class SessionCompactor:
    def __init__(self, runtime: Runtime, trigger: Trigger) -> None:
        self.running = False
        self._runtime = runtime
        self._trigger = trigger
        self._settings = trigger.settings
        self._rules = Rulebook(runtime)
        self.rules_command = self._rules.command
        self.standing_rules = self._rules.standing

    @property
    def automatic(self) -> bool:
        return self._trigger.automatic

    @automatic.setter
    def automatic(self, enabled: bool) -> None:
        self._trigger.automatic = enabled

    @property
    def _window(self) -> int:
        return context_window(self._runtime.conversation.model)

    async def compact(self, custom_instructions: str | None = None) -> CompactionResult:
        async with self._runtime.exclusive():
            if not (span := self._divide(None)).summarised:
                raise CompactionError("There is nothing to compact yet.")
            return await self._announced(span, None, custom_instructions)
        raise CompactionError("The compaction was aborted.")

    def answers_overflow(self) -> bool:
        return self.automatic and bool(self._divide("rejected").summarised)

    async def make_room(self, urgency: Urgency) -> bool:
        """Says whether it did. A failure is reported, and the run goes on as far as it can."""
        if not (span := self._divide(urgency)).summarised:
            return False
        self._trigger.armed = False  # also after a failure, which every turn would repeat
        try:
            await self._announced(span, urgency, None)
        except _DeclinedError:
            return False
        except CompactionError as error:
            self._runtime.services.ui.notify(f"Could not compact. {error}", "warning")
            return False
        return True

    async def summarise_branch(self, move: on.SessionBeforeTree) -> None:
        if not move.wants_summary or move.summary is not None:
            return
        span = _Span(live_entries(self._runtime.conversation.session, reversed(move.left_behind)))
        span.summarised = span.kept
        own = self._runtime.services.settings.section("branchSummary", BranchSummarySettings)
        sizes = replace(self._settings, reserve_tokens=own.reserve_tokens)
        self.running = True
        try:
            narrative = await self._summariser(move.custom_instructions).summarise(
                messages_of(span.summarised),
                WHOLE,
                sizes.summary_tokens(self._window) // 2,
                span.narrative,
            )
        finally:
            self.running = False
        files = span.files(self._window)
        move.summary, move.details = compose(narrative, files) or None, _plain(files)

    def _divide(self, urgency: Urgency | None) -> _Span:
        session, window = self._runtime.conversation.session, self._window
        span = _Span(live_entries(session, session.newest_first()))
        keep, size = self._settings.keep(window), estimate_tokens(messages_of(span.kept))
        room = int(0.8 * window) - self._trigger.overhead() - self._settings.summary_tokens(window)
        if urgency in ("filled", "rejected"):
            # The estimate or the window was wrong, so the only sure measure is what did not fit.
            keep, room = min(keep, size // 3), min(room, max(2000, size * 2 // 3))
        span.cut(keep, room)
        if not span.summarised and urgency != "threshold":
            span.cut(size // 3, room)
        return span

    async def _announced(
        self, span: _Span, urgency: Urgency | None, focus: str | None
    ) -> CompactionResult:
        reason: Reason = "manual"
        if urgency:
            reason = "overflow" if urgency in ("filled", "rejected") else "threshold"
        end = CompactionEnd(reason=reason, aborted=True, will_retry=False)
        self.running = True
        try:
            await self._runtime.hooks.emit(CompactionStart(reason))
            result = await self._run(span, focus, must=urgency not in (None, "threshold"))
            end = replace(end, result=result, aborted=False, will_retry=urgency == "rejected")
            return result
        except Exception as error:
            if not isinstance(error, _DeclinedError):
                code = error.code if isinstance(error, CompactionError) else "compaction.failed"
                end = replace(end, aborted=False, error_message=str(error), cause_code=code)
            raise
        finally:
            self.running = False
            with anyio.CancelScope(shield=True):
                await self._runtime.hooks.emit(end)

    async def _run(self, span: _Span, focus: str | None, *, must: bool) -> CompactionResult:
        hooks, session = self._runtime.hooks, self._runtime.conversation.session
        tokens_before, leaf_id = self._trigger.tokens(), session.leaf_id
        first_kept = span.kept[0].id if span.kept else None
        asked = await hooks.run(on.SessionBeforeCompact(span.summarised, first_kept, focus))
        if asked.cancel:
            raise _DeclinedError("An extension cancelled the compaction.")
        if asked.compaction:
            entry = self._supplied(asked.compaction, span)
        else:
            entry = await self._written(span, focus, must)
        since = takewhile(lambda later: later.id != leaf_id, session.newest_first())
        if messages_of(since):
            raise CompactionError("The session changed meanwhile. Try again.", "compaction.stale")
        first_kept = span.kept[0].id if span.kept else None
        entry = replace(entry, first_kept_entry_id=first_kept, tokens_before=tokens_before)
        entry = self._commit(entry, span)
        await hooks.run(on.SessionCompact(entry))
        return CompactionResult(entry.summary, first_kept, tokens_before, entry.details)

    def _supplied(self, entry: Compaction, span: _Span) -> Compaction:
        """An extension's summary and cut. The user's rules are added to it all the same."""
        if not isinstance(entry, Compaction):
            raise CompactionError("An extension's `compaction` is not a Compaction entry.")
        if entry.first_kept_entry_id:
            entries = [*span.summarised, *span.kept]
            ids = [each.id for each in entries]
            if entry.first_kept_entry_id not in ids:
                raise CompactionError("An extension's first kept entry is not in the context.")
            index = ids.index(entry.first_kept_entry_id)
            span.summarised, span.kept = entries[:index], entries[index:]
        parts = (without_rules_block(entry.summary), rules_block(self._rules.carried(span.kept)))
        return replace(entry, summary="\n\n".join(filter(None, parts)), from_hook=True)

    async def _written(self, span: _Span, focus: str | None, must: bool) -> Compaction:
        window, is_split = self._window, splits_turn(span.kept)
        details = span.files(window)
        try:
            narrative = await self._narrate(span, focus, is_split)
        except SummaryError as error:
            if not must:
                raise
            warning = f"{error} To go on, older messages leave the context without one."
            self._runtime.services.ui.notify(warning, "warning")
            narrative = f"{span.narrative.removesuffix(_NO_SUMMARY).strip()}\n\n{_NO_SUMMARY}"
            details = replace(details, deterministic_emergency=True)
        details = replace(details, preserved_rules=self._rules.carried(span.kept))
        task = clip(self._task(span), min(16_000, window // 5)) if is_split else ""
        if not span.kept and isinstance(messages_of(span.summarised)[-1], ToolResultMessage):
            task += f"\n\n{_UNREAD}"  # or it would ask for the same again, without end
        return Compaction(
            summary=compose(narrative.strip(), details, task), details=_plain(details)
        )

    async def _narrate(self, span: _Span, focus: str | None, is_split: bool) -> str:
        entries, summariser = span.summarised, self._summariser(focus)
        cap = self._settings.summary_tokens(self._window)
        opening = max((n for n, entry in enumerate(entries) if is_prompt(entry)), default=0)
        history = messages_of(entries[:opening])
        if not (is_split and history):
            return await summariser.summarise(messages_of(entries), WHOLE, cap, span.narrative)
        earlier = await summariser.summarise(history, WHOLE, cap, span.narrative)
        turn = await summariser.summarise(
            messages_of(entries[opening:]), TURN_OPENING, cap * 5 // 8
        )
        return f"{earlier}\n\n## The Turn So Far\n{turn}"

    def _summariser(self, focus: str | None) -> Summariser:
        runtime, name = self._runtime, self._settings.model
        try:
            model = runtime.services.models.find(name)[0] if name else runtime.conversation.model
        except ConfigError as error:
            raise SummaryError(f"The setting compaction.model: {error}") from None
        return Summariser(runtime, model, focus)

    def _task(self, span: _Span) -> str:
        """The prompt that the kept messages answer, however many compactions ago it came."""
        kept = {entry.id for entry in span.kept}
        for entry in self._runtime.conversation.session.newest_first(shelved=False):
            if entry.id not in kept and isinstance(prompt := entry.to_message(), UserMessage):
                # A rule is in the block, or else it was withdrawn or reported.
                return self._runtime.services.redactor.text(without_rules(prompt.text))
        return ""

    def _commit(self, entry: Compaction, span: _Span) -> Compaction:
        conversation = self._runtime.conversation
        session = conversation.session
        try:
            entry = session.append(entry)
            session.sync()
        finally:  # after a failed write the entry is in the session all the same
            conversation.reload()
        self._rules.report(span.summarised)
        kept = {entry.id, *(each.id for each in span.kept)}
        held = session.newest_first(shelved=False)
        session.shelve([old for old in held if old.id not in kept and _piles_up(old)])
        return entry


def _piles_up(entry: Entry) -> bool:
    """Prompts stay in memory: the rules and the task are read from them."""
    if isinstance(entry, CustomEntry):
        return entry.custom_type == SIDE_USAGE
    return isinstance(entry, MessageEntry | Compaction) and not is_prompt(entry)


def _plain(details: Details) -> JsonObject:
    """As it is after a resume."""
    plain: JsonObject = json.loads(encode_json(details))
    return plain
