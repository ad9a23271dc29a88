"""One runtime at the terminal: what each key does, and what becomes of a draft."""

import os
import re
import signal
import time
from collections.abc import Callable, Sequence
from difflib import get_close_matches
from functools import partial

import anyio
from prompt_toolkit.filters import Condition

from omk_agent_core.events import Event
from omk_agent_core.messages import Image, UserMessage
from omk_agent_core.paths import resolve_path
from omk_coding_agent.frontends.prompts import Prompt
from omk_coding_agent.frontends.tui import desktop, sound
from omk_coding_agent.frontends.tui.activity import Activity
from omk_coding_agent.frontends.tui.calls import Call
from omk_coding_agent.frontends.tui.completion import Completer
from omk_coding_agent.frontends.tui.editor import IMAGE_SUFFIXES
from omk_coding_agent.frontends.tui.footer import Footer
from omk_coding_agent.frontends.tui.keys import key_sequence
from omk_coding_agent.frontends.tui.preferences import terminal_settings
from omk_coding_agent.frontends.tui.screen import Binding, Work
from omk_coding_agent.frontends.tui.transcript import Fold
from omk_coding_agent.frontends.tui.ui import TerminalUi
from omk_coding_agent.runner import model_choice
from omk_coding_agent.runner.commands import Command, find_command
from omk_coding_agent.runner.events import PromptSettled
from omk_coding_agent.runner.hook_events import FilesChanged, SessionStart, SessionTreeMoved
from omk_coding_agent.runner.prompt_result import PromptResult
from omk_coding_agent.runner.runtime import Delivery, Runtime
from omk_coding_agent.sessions.messages import BashExecutionMessage
from omk_coding_agent.tools.files import attach_file

_TWICE_SECONDS = 0.8
_MENTION = re.compile(r'(?<!\S)@(?:"([^"\n]+)"|(\S*\w))')
_SESSION_NOTES = {"new": "New session", "resume": "Resumed", "fork": "Going on in a new session"}


class Chat:
    def __init__(self, runtime: Runtime, ui: TerminalUi) -> None:
        self._runtime = runtime
        self._ui = ui
        self._screen, self._editor = ui.screen, ui.screen.editor
        self._activity = Activity(runtime, ui.transcript)
        self._footer = Footer(runtime, ui, self._start)
        self._pressed: dict[str, float] = {}
        self._replayed = runtime.conversation.session
        self._ended = anyio.Event()
        self._reload = False

    async def run(self, prompts: Sequence[Prompt]) -> bool:
        """Until the user quits, or asks for a reload, which is then the result."""
        runtime, screen, ui = self._runtime, self._screen, self._ui
        runtime.subscribe(self._activity.on_event)
        runtime.subscribe(self._sound_when_settled)
        runtime.hooks.on(FilesChanged, self._activity.on_files_changed, None)
        runtime.hooks.on(SessionStart, lambda e: self._replay(_SESSION_NOTES[e.reason]), None)
        runtime.hooks.on(SessionTreeMoved, lambda _: self._replay("Moved in the tree"), None)
        ui.find_call = lambda call_id: self._activity.calls.get(call_id)
        ui.interrupt = self._stop
        ui.is_replayed = lambda: self._replayed is runtime.conversation.session
        self._editor.history.redact = runtime.services.redactor.text
        self._editor.suggest = Completer(runtime, self._start, self._complete_again).suggest
        screen.live = lambda: [*self._activity.rows(), *ui.widget_lines(below=False)]
        screen.footer, screen.animated = self._footer.rows, lambda: self._activity.busy
        try:
            screen.bind(self._bindings())
            early, self._editor.sent_early = self._editor.sent_early, []
            self._start(partial(self._send_in_turn, [*prompts, *map(Prompt, early)]))
            runtime.spawn(self._footer.probe_sandbox)
            await self._ended.wait()
        finally:
            screen.detach()
        return self._reload

    def end(self, *, reload: bool = False) -> None:
        self._reload = reload
        self._ended.set()

    def _bindings(self) -> dict[str, Binding]:
        runtime, transcript = self._runtime, self._ui.transcript
        at_once: dict[str, Callable[[], object]] = {
            "tui.input.submit": partial(self._submit, "steer"),
            "tui.input.newLine": partial(self._editor.buffer.newline, copy_margin=False),
            "app.message.followUp": partial(self._submit, "followUp"),
            "app.interrupt": self._interrupt,
            "app.clear": self._clear,
            "app.exit": self.end,
            "app.thinking.toggle": partial(self._toggle, "Thinking", transcript.thinking),
            "app.tools.expand": partial(self._toggle, "Output", transcript.output),
        }
        in_a_task: dict[str, Work] = {
            "app.message.dequeue": self._dequeue,
            "app.model.select": partial(self._send, "/model"),
            "app.model.cycleForward": partial(self._cycle_model, 1),
            "app.model.cycleBackward": partial(self._cycle_model, -1),
            "app.thinking.cycle": self._cycle_thinking,
            "app.editor.external": self._edit_elsewhere,
            "app.clipboard.pasteImage": self._paste_image,
            "app.suspend": self._suspend,
        }
        actions = at_once | {name: partial(self._start, work) for name, work in in_a_task.items()}
        is_empty = Condition(lambda: not self._editor.text)
        keys: dict[str, Binding] = {
            key: (act, is_empty if action == "app.exit" else True)
            for action, act in actions.items()
            for key in self._screen.keymap.names[action]
        }
        taken = set(map(key_sequence, keys))
        for key, shortcut in runtime.shortcuts.items():
            try:
                if key_sequence(key) in taken:
                    raise ValueError(f"{key} is one of omk's own keys.")
                keys[key] = (partial(self._start, partial(self._run_shortcut, shortcut)), True)
            except ValueError as error:
                self._ui.notify(f"A shortcut of {shortcut.path} is left out: {error}", "warning")
        return keys

    def _start(self, work: Work) -> None:
        self._runtime.spawn(partial(self._guarded, work))

    async def _guarded(self, work: Work) -> None:
        """A failure is told, and the conversation goes on."""
        self._screen.refresh()  # by then the work has begun, and shows as under way
        try:
            await work()
        except Exception as error:
            self._ui.notify(str(error) or repr(error), "error")
        self._screen.refresh()

    def _submit(self, delivery: Delivery) -> None:
        editor = self._editor
        if choice := editor.menu.selected:
            editor.accept()
            if not choice.value.startswith("/"):
                return
        if editor.buffer.document.char_before_cursor == "\\" and editor.buffer.cursor_position:
            editor.buffer.delete_before_cursor()
            editor.buffer.newline(copy_margin=False)
        elif complaint := self._mistyped_command(editor.text):
            self._ui.notify(complaint, "warning")
        elif editor.text.strip():
            self._start(partial(self._send, editor.take(), (), delivery))

    def _mistyped_command(self, text: str) -> str | None:
        """`/modle x` is one, and `/tmp is full` is a prompt."""
        if not (typed := re.match(r"/([\w:-]+)(?!\S)\s*(\S?)", text)) or self._is_command(text):
            return None
        near = get_close_matches(typed[1], self._runtime.commands, 1, 0.8)
        if typed[2] and not near:
            return None
        advice = f"Did you mean /{near[0]}?" if near else "See /help."
        return f"There is no command /{typed[1]}. {advice}"

    def _is_command(self, text: str) -> bool:
        return find_command(text, self._runtime.commands)[0] is not None

    async def _send_in_turn(self, prompts: Sequence[Prompt]) -> None:
        for place, prompt in enumerate(prompts):
            if prompt.text.strip() and not await self._send(prompt.text, prompt.images):
                self._editor.put_back([later.text for later in prompts[place + 1 :]])
                return

    async def _send(
        self, text: str, images: Sequence[Image] = (), delivery: Delivery = "followUp"
    ) -> bool:
        """Whether it succeeded. A draft that nothing took goes back to the editor."""
        if text.startswith("!") and not text.startswith("!skill:"):
            await self._run_in_shell(text)
            return True
        if not await self._wait_for_turn(text):
            return False
        accepted = anyio.Event()
        try:
            if "@" in text:
                images = [*images, *await anyio.to_thread.run_sync(self._images_in, text)]
            result = await self._prompt(text.rstrip(), images, delivery, accepted.set)
        finally:
            if not accepted.is_set():
                self._editor.put_back([text])
        self._tell(result)
        if result.outcome != "completed" and not self._runtime.busy:
            await self._dequeue()
        return result.outcome == "completed"

    async def _wait_for_turn(self, text: str) -> bool:
        """A compaction or a best-of has no queue, so a prompt waits here, where it shows and can
        be taken back. False if it was."""
        runtime, waiting = self._runtime, self._activity.waiting
        if not runtime.busy or runtime.run or self._is_command(text):
            return True
        with anyio.CancelScope() as scope:
            waiting[scope] = text
            await runtime.wait_for_idle()
        return waiting.pop(scope, None) is not None

    async def _prompt(
        self, text: str, images: Sequence[Image], delivery: Delivery, accept: Callable[[], None]
    ) -> PromptResult:
        runtime = self._runtime
        attempts = runtime.services.settings.merged.get("verification", {}).get("bestOf", 1)
        if attempts == 1 or runtime.busy or runtime.plan_mode or self._is_command(text):
            return await runtime.prompt(text, images, delivery=delivery, on_accepted=accept)
        from omk_coding_agent.best_of import prompt_best_of

        accept()
        self._ui.transcript.message(UserMessage(text))  # the attempts run elsewhere, unseen
        return await prompt_best_of(runtime, text, images)

    def _tell(self, result: PromptResult) -> None:
        """Unless it came as events, which have been shown."""
        if result is not self._runtime.last_result:
            self._ui.transcript.markdown(result.text)
            self._activity.tell_failure(result)

    def _images_in(self, text: str) -> list[Image]:
        """Other files that are mentioned are left for the model to read."""
        services = self._runtime.services
        cwd, policy = services.places.cwd, services.settings.images
        paths = dict.fromkeys(quoted or bare for quoted, bare in _MENTION.findall(text))
        attached = (
            attach_file(
                path, cwd, auto_resize_images=policy.auto_resize, block_images=policy.block_images
            )
            for path in paths
            if path.lower().endswith(IMAGE_SUFFIXES) and os.path.isfile(resolve_path(path, cwd))
        )
        return [each.image for each in attached if each.image]

    async def _run_in_shell(self, text: str) -> None:
        hidden = text.startswith("!!")
        if not (command := text[1 + hidden :].strip()):
            return
        key = f"!{time.monotonic()}"
        call = self._activity.calls[key] = Call("$", {"command": command}, started=time.monotonic())
        self._screen.refresh()
        try:
            ran = await self._runtime.bash(
                command, exclude_from_context=hidden, on_output=partial(setattr, call, "output")
            )
        finally:
            del self._activity.calls[key]
        self._ui.transcript.message(
            BashExecutionMessage(
                command, ran.output, ran.exit_code, ran.cancelled, exclude_from_context=hidden
            )
        )

    async def _run_shortcut(self, shortcut: Command) -> None:
        self._tell(await self._runtime.run_command(shortcut, ""))

    def _interrupt(self) -> None:
        if self._editor.menu.choices:
            self._editor.menu.show(())
        elif self._activity.busy:
            self._stop()
        elif not self._editor.text and self._is_second("interrupt"):
            action = terminal_settings(self._runtime).double_escape_action
            if action != "none":
                self._start(partial(self._send, f"/{action}"))

    def _stop(self) -> None:
        self._start(self._dequeue)
        self._runtime.abort()
        self._runtime.abort_bash()

    def _clear(self) -> None:
        if self._editor.text:
            self._editor.set_text("")
        elif self._is_second("clear"):
            self.end()
        else:
            self._stop()
            self._flash(f"{self._screen.keymap.hint('app.clear')} again quits", _TWICE_SECONDS)

    def _is_second(self, action: str) -> bool:
        now, before = time.monotonic(), self._pressed.pop(action, None)
        if before is not None and now - before < _TWICE_SECONDS:
            return True
        self._pressed[action] = now
        return False

    def _flash(self, hint: str, seconds: float = 2) -> None:
        async def clear() -> None:
            await anyio.sleep(seconds)
            if self._footer.hint is hint:
                self._footer.hint = ""

        self._footer.hint = hint
        self._start(clear)

    def _toggle(self, what: str, fold: Fold) -> None:
        fold.toggle()
        self._flash(f"{what} is {'unfolded' if fold.open else 'folded'} from here on")

    async def _dequeue(self) -> None:
        waiting = dict(self._activity.waiting)
        self._activity.waiting.clear()
        for scope in waiting:
            scope.cancel()
        if texts := [*await self._runtime.clear_queues(), *waiting.values()]:
            self._editor.put_back(texts)

    async def _cycle_model(self, step: int) -> None:
        await anyio.to_thread.run_sync(self._runtime.services.models.available)
        if not await model_choice.cycle_model(self._runtime, step):
            self._flash("There is no other model: see /login")

    async def _cycle_thinking(self) -> None:
        if not await model_choice.cycle_thinking_level(self._runtime):
            self._flash("This model has no thinking levels")

    async def _edit_elsewhere(self) -> None:
        self._editor.set_text(await desktop.edit_elsewhere(self._editor.text, self._screen))

    async def _paste_image(self) -> None:
        if path := await desktop.save_clipboard_image(self._runtime.services.bounds.temp_dir):
            self._editor.insert_mention(str(path))
        else:
            self._flash("The clipboard holds no image")

    async def _suspend(self) -> None:
        async with self._screen.lent():
            os.killpg(0, signal.SIGTSTP)

    def _complete_again(self) -> None:
        self._editor.complete()
        self._screen.refresh(0)

    def _replay(self, note: str) -> None:
        self._replayed = self._runtime.conversation.session
        self._ui.transcript.divider(note)
        self._ui.transcript.replay(self._runtime.conversation.messages)

    def _sound_when_settled(self, event: Event) -> None:
        if isinstance(event, PromptSettled):
            wanted = terminal_settings(self._runtime).notifications.completion_sound
            if wanted.is_due(event, os.environ):
                bell = self._screen.display.bell if wanted.terminal_bell_fallback else None
                self._runtime.spawn(partial(sound.play, sound.players(), bell))
