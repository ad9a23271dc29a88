"""The RPC commands. Each method is one: its parameters are the arguments, its value the `data`."""

from base64 import b64decode
from collections.abc import Callable
from pathlib import Path

import anyio.to_thread
from msgspec.structs import astuple

from omk_agent_core.messages import AssistantMessage, Image
from omk_agent_core.models import Model
from omk_agent_core.providers import context_window, output_limit, prices_of
from omk_agent_core.providers.registry import PROVIDERS
from omk_agent_core.records import JsonObject, Record, to_wire
from omk_coding_agent import __version__
from omk_coding_agent.runner import model_choice, navigation
from omk_coding_agent.runner.ports.compactor import Compactor
from omk_coding_agent.runner.ports.verifier import Requirements, Verdict, Verifier
from omk_coding_agent.runner.runtime import BusyError, Delivery, Runtime
from omk_coding_agent.sessions.stats import session_stats
from omk_coding_agent.settings.schema import QueueMode, ThinkingChoice
from omk_coding_agent.tools.files.images import ImagePolicy, load_image

PROTOCOL_VERSION = 1


class Turn(Record, frozen=True):
    """Later commands wait for this one until it returns, or calls one of these."""

    accept: Callable[[], None]
    """Respond with success now, and go on working."""
    release: Callable[[], None]


class Commands:
    def __init__(self, runtime: Runtime, turn: Turn) -> None:
        self._runtime = runtime
        self._turn = turn
        self._conversation = runtime.conversation
        self._agent = runtime.conversation.agent
        self._services = runtime.services

    def hello(self) -> JsonObject:
        names = [name for name in vars(Commands) if not name.startswith("_")]
        return {"version": __version__, "protocolVersion": PROTOCOL_VERSION, "commands": names}

    async def prompt(
        self,
        message: str,
        images: tuple[Image, ...] = (),
        streaming_behavior: Delivery | None = None,
        verification: Requirements | None = None,
    ) -> None:
        message, images = await self._checked(message, images)
        if verification and self._runtime.busy:
            raise BusyError("Checks are fixed when a prompt starts: wait for the running one.")
        withdraw = self._verifier.require(verification or Requirements())
        earlier = self._runtime.last_result
        if streaming_behavior and self._runtime.busy and not self._runtime.run:
            self._turn.accept()  # it waits out a compaction, which `abort` must be able to end
        try:
            result = await self._runtime.prompt(
                message, images, delivery=streaming_behavior, on_accepted=self._turn.accept
            )
        finally:
            withdraw()
        if result.error and self._runtime.last_result is earlier:
            raise ValueError(result.error)  # of a slash command, for which no event tells

    async def steer(self, message: str, images: tuple[Image, ...] = ()) -> None:
        await self._runtime.steer(*await self._checked(message, images))

    async def follow_up(self, message: str, images: tuple[Image, ...] = ()) -> None:
        await self._runtime.follow_up(*await self._checked(message, images))

    async def abort(self) -> None:
        self._runtime.abort()
        await self._runtime.wait_for_idle()

    def abort_retry(self) -> None:
        if self._runtime.run:
            self._runtime.run.abort_retry()

    def abort_bash(self) -> None:
        self._runtime.abort_bash()

    def get_state(self) -> JsonObject:
        conversation, agent, session = self._conversation, self._agent, self._conversation.session
        state = {
            "model": _described(conversation.model),
            "thinkingLevel": conversation.thinking_level,
            "autoThinking": conversation.auto_thinking,
            "isStreaming": self._runtime.run is not None,
            "isCompacting": self._compactor.running,
            "steeringMode": agent.steering.mode,
            "followUpMode": agent.follow_ups.mode,
            "sessionFile": session.path and str(session.path),
            "sessionId": session.id,
            "sessionName": session.name,
            "autoCompactionEnabled": self._compactor.automatic,
            "messageCount": len(agent.messages),
            "pendingMessageCount": len(agent.steering) + len(agent.follow_ups),
            "lastTermination": conversation.recorder.last_termination,
        }
        return _without_unset(state)

    async def verify(self, verification: Requirements | None = None) -> Verdict:
        async with self._runtime.exclusive():
            self._turn.release()
            return await self._verifier.verify(verification)
        raise ValueError("The checks were aborted.")

    def get_verdict(self) -> Verdict | None:
        return self._verifier.latest

    def get_messages(self) -> JsonObject:
        return {"messages": list(self._agent.messages)}

    def get_last_assistant_text(self) -> JsonObject:
        replies = (m for m in reversed(self._agent.messages) if isinstance(m, AssistantMessage))
        return {"text": next((reply.text or None for reply in replies if reply.content), None)}

    async def set_model(self, provider: str, model_id: str) -> JsonObject:
        models = self._services.models
        model = models.get(provider, model_id)
        listed = [each.id for each in models.configured() if each.provider == model.provider]
        if not model_id or (listed and model.provider not in PROVIDERS and model_id not in listed):
            raise ValueError(f"Model not found: {provider}/{model_id}")
        model_choice.require_key(self._services, model)
        await self._conversation.set_model(model)
        return _described(model)

    async def cycle_model(self) -> JsonObject | None:
        model = await model_choice.cycle_model(self._runtime)
        if model is None:
            return None
        return {
            "model": _described(model),
            "thinkingLevel": self._conversation.thinking_level,
            "isScoped": bool(self._services.settings.enabled_models),
        }

    def get_available_models(self) -> JsonObject:
        return {"models": [_described(model) for model in self._services.models.available()]}

    async def set_thinking_level(self, level: ThinkingChoice) -> None:
        await self._conversation.set_thinking_level(level)

    async def cycle_thinking_level(self) -> JsonObject | None:
        level = await model_choice.cycle_thinking_level(self._runtime)
        return {"level": level} if level else None

    def set_steering_mode(self, mode: QueueMode) -> None:
        self._agent.steering.mode = mode

    def set_follow_up_mode(self, mode: QueueMode) -> None:
        self._agent.follow_ups.mode = mode

    async def compact(self, custom_instructions: str | None = None) -> Record:
        self._turn.release()
        return await self._compactor.compact(custom_instructions)

    def set_auto_compaction(self, enabled: bool) -> None:
        self._compactor.automatic = enabled

    def set_auto_retry(self, enabled: bool) -> None:
        self._runtime.auto_retry = enabled
        if self._runtime.run:
            self._runtime.run.auto_retry = enabled

    async def bash(self, command: str, exclude_from_context: bool = False) -> Record:
        self._turn.release()
        return await self._runtime.bash(command, exclude_from_context=exclude_from_context)

    def get_session_stats(self) -> Record:
        return session_stats(self._conversation.session, context_window(self._conversation.model))

    async def new_session(self, parent_session: str | None = None) -> JsonObject:
        parent = Path(parent_session) if parent_session else None
        return {"cancelled": not await navigation.new_session(self._runtime, parent)}

    async def switch_session(self, session_path: str) -> JsonObject:
        path = self._services.sessions.find(session_path)
        return {"cancelled": not await navigation.switch_session(self._runtime, path)}

    async def clone(self) -> JsonObject:
        return {"cancelled": not await navigation.clone_session(self._runtime)}

    async def fork(self, entry_id: str) -> JsonObject:
        text = await navigation.fork_session(self._runtime, entry_id)
        return {"text": text or "", "cancelled": text is None}

    def get_fork_messages(self) -> JsonObject:
        prompts = self._conversation.session.prompts()
        return {"messages": [{"entryId": key, "text": text} for key, text in prompts.items()]}

    def get_tree(self) -> JsonObject:
        session = self._conversation.session
        entries = list(session.entries.values())
        return {"entries": entries, "leafId": session.leaf_id, "labels": session.labels}

    async def navigate_tree(
        self, entry_id: str, summarize: bool = False, custom_instructions: str | None = None
    ) -> JsonObject:
        if summarize:
            self._turn.release()
        text = await navigation.navigate(
            self._runtime, entry_id, summarize=summarize, instructions=custom_instructions
        )
        return {"text": text or "", "cancelled": text is None}

    def set_label(self, entry_id: str, label: str | None = None) -> None:
        self._conversation.session.set_label(entry_id, label)

    async def set_session_name(self, name: str) -> None:
        if not name.strip():
            raise ValueError("The name is empty.")
        await self._conversation.set_name(name)

    def export_html(self, output_path: str | None = None) -> JsonObject:
        from omk_coding_agent.export import export_html

        target = self._services.places.cwd / Path(output_path or ".").expanduser()
        path = export_html(self._conversation.session, target, self._services.redactor)
        return {"path": str(path)}

    def get_commands(self) -> JsonObject:
        commands = [
            {
                "name": command.name,
                "description": command.description or None,
                "source": "extension" if command.source == "builtin" else command.source,
                "sourceInfo": {"path": command.path or "<built-in>"},
            }
            for command in self._runtime.commands.values()
        ]
        return {"commands": [_without_unset(command) for command in commands]}

    async def _checked(self, text: str, images: tuple[Image, ...]) -> tuple[str, tuple[Image, ...]]:
        """As for `@file`. An image that providers refuse would fail every later request too."""
        settings, kept = self._services.settings.images, []
        policy = ImagePolicy(settings.auto_resize, settings.block_images)
        for number, given in enumerate(images, 1):
            note, image = await anyio.to_thread.run_sync(
                load_image, b64decode(given.data), f"Attachment {number}", policy
            )
            if image:
                kept.append(image)
            else:
                text += f"\n[{note}]"
        return text, tuple(kept)

    @property
    def _verifier(self) -> Verifier:
        verifier = self._runtime.ports.get(Verifier)
        assert verifier
        return verifier

    @property
    def _compactor(self) -> Compactor:
        compactor = self._runtime.ports.get(Compactor)
        assert compactor
        return compactor


def _described(model: Model) -> JsonObject:
    """With every field that clients expect, also those that are looked up or at their default."""
    prices = prices_of(model)
    looked_up = {
        "name": model.name or model.id,
        "reasoning": model.reasoning,
        "input": model.input,
        "contextWindow": context_window(model),
        "maxTokens": output_limit(model),
        "cost": prices and dict(zip(prices.__struct_encode_fields__, astuple(prices), strict=True)),
    }
    return _without_unset(to_wire(model) | looked_up)


def _without_unset(record: JsonObject) -> JsonObject:
    return {key: value for key, value in record.items() if value is not None}
