"""What an agent is between runs. The loop reads it afresh for every turn."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Literal, TypeAlias, get_args

from omk_agent_core import providers
from omk_agent_core.context import ModelContext
from omk_agent_core.execution.options import Execution
from omk_agent_core.execution.toolbox import Toolbox
from omk_agent_core.execution.work import Stragglers
from omk_agent_core.function_tools import tool
from omk_agent_core.hooks import Hooks
from omk_agent_core.listeners import Listeners
from omk_agent_core.messages import Message
from omk_agent_core.models import Model, Provider, ThinkingLevel
from omk_agent_core.tools import Tool
from omk_agent_core.transcript import Transcript

QueueMode: TypeAlias = Literal["one-at-a-time", "all"]


class AgentBusyError(RuntimeError):
    def __init__(self) -> None:
        super().__init__("The agent is running: use steer(), follow_up() or wait_for_idle().")


class MessageQueue:
    """Messages that wait for the loop to take them, oldest first."""

    def __init__(self, mode: QueueMode) -> None:
        if mode not in get_args(QueueMode):
            raise ValueError(f"Unknown queue mode {mode!r}: use one-at-a-time or all.")
        self.mode = mode
        self._messages: deque[Message] = deque()

    def __iter__(self) -> Iterator[Message]:
        return iter(self._messages.copy())

    def __len__(self) -> int:
        return len(self._messages)

    def extend(self, messages: Iterable[Message]) -> None:
        self._messages.extend(messages)

    def take(self) -> list[Message]:
        count = len(self) if self.mode == "all" else min(1, len(self))
        return [self._messages.popleft() for _ in range(count)]

    def clear(self) -> None:
        self._messages.clear()


class AgentState:
    def __init__(
        self,
        model: Model | str,
        *,
        tools: Iterable[Tool | Callable[..., object]] = (),
        system_prompt: str = "",
        messages: Iterable[Message] = (),
        thinking_level: ThinkingLevel = "off",
        provider: Provider | None = None,
        hooks: Hooks | None = None,
        execution: Execution | None = None,
        cwd: Path | str = ".",
        session_id: str | None = None,
        thinking_budgets: Mapping[ThinkingLevel, int] | None = None,
        max_tokens: int | None = None,
        steering_mode: QueueMode = "one-at-a-time",
        follow_up_mode: QueueMode = "one-at-a-time",
    ) -> None:
        """`model` may be a `"provider/id"` name, and a tool may be a plain typed function.

        Without a `provider`, requests go to the model's API over HTTP.
        """
        self.model = model
        self.tools = tools
        self.system_prompt = system_prompt
        self.thinking_level = thinking_level
        self.thinking_budgets = thinking_budgets or {}
        self.max_tokens = max_tokens
        self.provider: Provider = provider or providers.HttpProvider()
        self._own_provider = None if provider else self.provider
        self.hooks = hooks or Hooks()
        self.execution = execution or Execution()
        self.cwd = cwd
        self.session_id = session_id
        self.steering = MessageQueue(steering_mode)
        self.follow_ups = MessageQueue(follow_up_mode)
        self.is_streaming = False
        """From the start of a run until its `agent_end` listeners have returned."""
        self.transcript = Transcript(messages)
        self.context = ModelContext()
        self.listeners = Listeners()
        self.stragglers = Stragglers(self.listeners)

    @property
    def model(self) -> Model:
        return self._model

    @model.setter
    def model(self, model: Model | str) -> None:
        self._model = providers.get_model(model) if isinstance(model, str) else model

    @property
    def tools(self) -> tuple[Tool, ...]:
        return self.toolbox.tools

    @tools.setter
    def tools(self, tools: Iterable[Tool | Callable[..., object]]) -> None:
        self.toolbox = Toolbox(given if isinstance(given, Tool) else tool(given) for given in tools)

    @property
    def cwd(self) -> Path:
        """Where the tools' relative paths start."""
        return self._cwd

    @cwd.setter
    def cwd(self, cwd: Path | str) -> None:
        self._cwd = Path(cwd).expanduser().absolute()

    @property
    def messages(self) -> Sequence[Message]:
        """The transcript as it is now. During a run, only `prepare_next_turn` can replace it."""
        return self.transcript.messages

    @messages.setter
    def messages(self, messages: Iterable[Message]) -> None:
        self._require_idle()
        self.transcript = Transcript(messages)

    def append(self, message: Message) -> None:
        """Add a message between runs, with no event."""
        self._require_idle()
        self.transcript.append(message)

    def _require_idle(self) -> None:
        if self.is_streaming:
            raise AgentBusyError
