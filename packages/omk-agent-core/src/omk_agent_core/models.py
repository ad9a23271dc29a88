"""A model, one request to it, and the interface of whatever answers that request."""

from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping, Sequence
from typing import Literal, Protocol, TypeAlias

from omk_agent_core.messages import ModelMessage
from omk_agent_core.records import JsonObject, Record
from omk_agent_core.reply_events import ReplyEvent

Api: TypeAlias = Literal[
    "openai-completions", "openai-responses", "anthropic-messages", "google-generative-ai"
]
ThinkingLevel: TypeAlias = Literal[
    "off", "minimal", "low", "medium", "high", "xhigh", "max", "ultra"
]


class Prices(Record, frozen=True):
    """US dollars per million tokens."""

    input: float = 0
    output: float = 0
    cache_read: float = 0
    cache_write: float = 0


class Model(Record, frozen=True):
    """Where a model is served and what it accepts. Unset limits and prices are looked up."""

    id: str
    provider: str
    api: Api
    base_url: str
    name: str | None = None
    reasoning: bool = False
    input: tuple[Literal["text", "image"], ...] = ("text",)
    context_window: int | None = None
    max_tokens: int | None = None
    cost: Prices | None = None
    thinking_level_map: dict[ThinkingLevel, str | None] = {}
    compat: JsonObject = {}
    """Dialect switches, named as in `models.json`."""
    family: str | None = None
    """Models of one family are the same model on different routes."""


class ToolSpec(Record, frozen=True):
    """What the model is told about a tool."""

    name: str
    description: str
    parameters: JsonObject


class Credentials(Record, frozen=True):
    api_key: str | None = None
    headers: Mapping[str, str] = {}
    source: str | None = None
    """Where the key came from, for the message that reports it refused."""

    def __repr__(self) -> str:
        return f"Credentials(source={self.source!r})"


class Request(Record, frozen=True):
    model: Model
    messages: Sequence[ModelMessage]
    system_prompt: str = ""
    tools: Sequence[ToolSpec] = ()
    thinking_level: ThinkingLevel = "off"
    thinking_budgets: Mapping[ThinkingLevel, int] = {}
    max_tokens: int | None = None
    credentials: Credentials | None = None
    """Unset: the key is read from the provider's environment variable."""
    session_id: str | None = None
    """Lets a provider keep one conversation on one cache."""
    on_payload: Callable[[JsonObject], Awaitable[JsonObject]] | None = None
    """Replaces the body before it is sent."""
    on_response: Callable[[int, Mapping[str, str]], Awaitable[None]] | None = None
    """Sees the status and headers of the response."""
    cache: bool = True
    """False for a request that nothing follows: it gets no cache markers, which cost extra."""


class Provider(Protocol):
    def stream(self, request: Request) -> AsyncGenerator[ReplyEvent, None]:
        """Stream one reply. A failure is the last event, never an exception.

        Cancelling the consumer, or closing the generator, abandons the request.
        """

    async def aclose(self) -> None:
        """Release connections. A later `stream` opens new ones."""
