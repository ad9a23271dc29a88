"""The keys of `settings.json`. Unknown keys are ignored, so that OMK's and pi's files load."""

from typing import Annotated, Literal, TypeAlias, TypeVar

from msgspec import Meta

from omk_agent_core.models import ThinkingLevel
from omk_agent_core.records import JsonObject, Record
from omk_coding_agent.settings.files import convert

T = TypeVar("T")
ThinkingChoice: TypeAlias = ThinkingLevel | Literal["auto"]
Count: TypeAlias = Annotated[int, Meta(ge=0, le=2**31 - 1)]
QueueMode: TypeAlias = Literal["one-at-a-time", "all"]

GLOBAL_ONLY = frozenset(
    {"defaultProjectTrust", "defaultActiveSkills", "contextBudget", "reasoningRouterLearning"}
)
"""A project's file cannot set these."""


class ProviderRetry(Record, frozen=True):
    timeout_ms: Count | None = None
    max_retries: Count = 0
    max_retry_delay_ms: Count = 60_000


class Retry(Record, frozen=True):
    enabled: bool = True
    max_retries: Count = 3
    base_delay_ms: Count = 2000
    provider: ProviderRetry = ProviderRetry()


class Route(Record, frozen=True):
    provider: str
    id: str


class ProviderResilience(Record, frozen=True):
    failover_candidates: tuple[Route, ...] = ()


class AgentSettings(Record, frozen=True):
    tool_scheduler: Literal["eager", "dag-v2", "waves-v1", "sequential"] = "eager"
    max_tool_concurrency: Count = 16
    tool_timeout_ms: Count = 0
    tool_timeouts: dict[str, Count] = {}


class Limits(Record, frozen=True):
    max_cost: Annotated[float, Meta(gt=0)] | None = None
    max_turns: Annotated[int, Meta(gt=0)] | None = None
    max_repeats: Count = 5
    """How often a reply may repeat with the same results; 0 turns the guard off."""


class PermissionRules(Record, frozen=True):
    allow: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()


class Images(Record, frozen=True):
    auto_resize: bool = True
    block_images: bool = False


class Undo(Record, frozen=True):
    enabled: bool = True


class Settings(Record, frozen=True):
    default_provider: str | None = None
    default_model: str | None = None
    default_thinking_level: ThinkingChoice = "medium"
    enabled_models: tuple[str, ...] = ()
    thinking_budgets: dict[ThinkingLevel, Count] = {}
    steering_mode: QueueMode = "one-at-a-time"
    follow_up_mode: QueueMode = "one-at-a-time"
    retry: Retry = Retry()
    provider_resilience: ProviderResilience = ProviderResilience()
    http_idle_timeout_ms: Count = 300_000
    agent: AgentSettings = AgentSettings()
    limits: Limits = Limits()
    permissions: PermissionRules = PermissionRules()
    default_project_trust: Literal["ask", "never", "always"] = "ask"
    session_dir: str | None = None
    shell_path: str | None = None
    shell_command_prefix: str | None = None
    shell_pass_env: tuple[str, ...] = ()
    """Variables that commands get although their names look secret."""
    extensions: tuple[str, ...] = ()
    skills: tuple[str, ...] = ()
    prompts: tuple[str, ...] = ()
    enable_skill_commands: bool = True
    default_active_skills: Annotated[tuple[str, ...], Meta(max_length=64)] = ()
    images: Images = Images()
    undo: Undo = Undo()
    merged: JsonObject = {}
    """Every key as written, those of features too."""

    def section(self, key: str, shape: type[T]) -> T:
        """A feature checks its own section, so that its code loads only when it is in use."""
        return convert(self.merged.get(key, {}), shape, f"settings.json: {key}")

    def __repr__(self) -> str:
        return f"Settings({', '.join(self.merged)})"  # a server's settings may hold a key
