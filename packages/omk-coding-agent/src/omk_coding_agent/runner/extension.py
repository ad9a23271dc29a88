"""What a built-in feature and a user's extension both get: `setup(omk: Extension)`."""

from collections.abc import Callable
from importlib import import_module
from typing import TypeVar, overload

from omk_agent_core.function_tools import tool as as_tool
from omk_agent_core.messages import Message, UserMessage
from omk_agent_core.records import JsonObject
from omk_agent_core.tools import Tool
from omk_coding_agent.runner import ports
from omk_coding_agent.runner.commands import Command
from omk_coding_agent.runner.conversation import Conversation
from omk_coding_agent.runner.hooks import EventName, Handler, as_message, describe_failure
from omk_coding_agent.runner.runtime import Delivery, Runtime
from omk_coding_agent.runner.ui import Renderer
from omk_coding_agent.sessions.entries import CustomEntry
from omk_coding_agent.settings.files import UsageError
from omk_coding_agent.settings.options import WordAfterFlag

F = TypeVar("F", bound=Handler)


def _import_ports() -> None:
    from pkgutil import iter_modules

    for module in iter_modules(ports.__path__):
        import_module(f"{ports.__name__}.{module.name}")


class Extension:
    def __init__(self, runtime: Runtime, path: str | None, known_flags: set[str]) -> None:
        self.runtime = runtime
        self.services = runtime.services
        self.ui = runtime.services.ui
        self.cwd = runtime.services.places.cwd
        self.path = path
        """Where it was loaded from; unset for a built-in feature."""
        self._known_flags = known_flags

    def named(self, path: str) -> "Extension":
        """The same for a user's code, whose failures are reported under `path` and survived."""
        return Extension(self.runtime, path, self._known_flags)

    @property
    def conversation(self) -> Conversation:
        """The session, the model and the messages. There from `session_start` on."""
        if not hasattr(self.runtime, "conversation"):
            raise RuntimeError("There is no session during setup. Do this on session_start.")
        return self.runtime.conversation

    @overload
    def on(self, event: EventName) -> Callable[[F], F]: ...
    @overload
    def on(self, event: EventName, handler: F) -> F: ...
    def on(self, event: EventName, handler: F | None = None) -> F | Callable[[F], F]:
        """Handle an event, given by name or class, with a plain or async function."""

        def register(handler: F) -> F:
            try:
                self.runtime.hooks.on(event, handler, self.path)
            except ValueError:  # extensions load before the features whose events they name
                _import_ports()
                self.runtime.hooks.on(event, handler, self.path)
            return handler

        return register(handler) if handler else register

    def register_tool(self, tool: Tool | Callable[..., object], *, active: bool = True) -> Tool:
        """A `Tool` or a typed function. One that declares no claims runs alone."""
        made = tool if isinstance(tool, Tool) else as_tool(tool)
        tools = self.runtime.tools
        if self.path:
            tools.users_own.append(made)
        elif tools.registered.get(made.name) in tools.users_own:
            return made  # as with commands
        tools.add(made, active=active)
        return made

    def register_command(
        self, name: str, run: Callable[[str], object], description: str = ""
    ) -> None:
        """`/name arguments` calls `run(arguments)`. Text that it returns is shown to the user."""
        taken = self.runtime.commands.get(name)
        if taken and taken.path and not self.path:
            return  # features attach after users' extensions, and must not displace them
        self.runtime.commands[name] = Command(
            name=name,
            description=description,
            source="extension" if self.path else "builtin",
            path=self.path,
            run=run,
        )

    def register_shortcut(self, key: str, run: Callable[[], object], description: str = "") -> None:
        """In the terminal, a key such as `alt+k` calls `run()`. Text that it returns is shown."""
        self.runtime.shortcuts[key] = Command(
            name=key,
            description=description,
            source="extension" if self.path else "builtin",
            path=self.path,
            run=lambda _: run(),
        )

    def register_renderer(self, name: str, render: Renderer) -> None:
        """How the terminal shows the results of this tool, or custom messages of this type."""
        self.runtime.renderers[name] = render

    def register_flag(self, name: str, default: str | bool | None = False) -> str | bool | None:
        """Accept `--name` (the default is a bool) or `--name VALUE`, and return what was given."""
        self._known_flags.add(name)
        value = self.services.options.extension_flags.get(name)
        if isinstance(value, WordAfterFlag):
            value.taken = not isinstance(default, bool)
            return str(value) if value.taken else True
        if value is not None and isinstance(value, bool) != isinstance(default, bool):
            form = f"--{name} takes no value" if isinstance(default, bool) else f"--{name} VALUE"
            raise UsageError(f"Usage: {form}.")
        return default if value is None else value

    def register_provider(self, name: str, config: JsonObject) -> None:
        """`config` is what `models.json` would hold for it."""
        self.services.models.register(name, config)

    def add_prompt_section(self, section: str | Callable[[], str]) -> None:
        """Add to the system prompt. Text that changes between prompts defeats provider caches."""

        def text() -> str:
            try:
                return (section() if callable(section) else section) or ""
            except Exception as error:
                if self.path is None:
                    raise
                why = describe_failure(error, self.path)
                self.ui.notify(f"{self.path} failed on its prompt section: {why}", "warning")
                return ""

        self.runtime.prompt_sections.append(text)

    def send_message(self, message: Message | str, *, delivery: Delivery | None = None) -> None:
        """Tell the model something. With a `delivery` it is queued, or starts a run if there is
        none; without, it waits for the next prompt. Any thread may call it."""
        made, conversation = as_message(message, self.path), self.conversation

        def send() -> None:
            if delivery is None:
                conversation.add(made)
                self.ui.show_message(made)
            elif self.runtime.run and not self.runtime.run.winding_down:
                agent = conversation.agent
                (agent.steer if delivery == "steer" else agent.follow_up)(made)
            else:
                self.runtime.send_later(made, delivery)

        self.runtime.call(send)

    def send_user_message(self, text: str, *, delivery: Delivery = "followUp") -> None:
        self.send_message(UserMessage(text), delivery=delivery)

    def append_entry(self, custom_type: str, data: object = None) -> None:
        """Keep JSON data in the session. The model never sees it."""
        self.conversation.session.append(CustomEntry(custom_type=custom_type, data=data))

    def entries(self, custom_type: str) -> list[object]:
        """What `append_entry` kept on the session's active branch, oldest first."""
        return [
            entry.data
            for entry in self.conversation.session.branch()
            if isinstance(entry, CustomEntry) and entry.custom_type == custom_type
        ]
