"""Running a task under each configuration, in fresh copies, and grading what they leave."""

import random
import time
from collections.abc import Iterator
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Literal

import anyio
from msgspec.structs import replace

from omk_agent_core.events import Event
from omk_agent_core.messages import Usage
from omk_agent_core.models import Provider
from omk_agent_core.records import JsonObject, Record
from omk_coding_agent.best_of import prompt_best_of
from omk_coding_agent.best_of.attempts import options_in
from omk_coding_agent.best_of.copies import Copy, copied
from omk_coding_agent.best_of.relocation import Relocation
from omk_coding_agent.comparison.manifest import Configuration, Manifest, Task
from omk_coding_agent.runner.conversation import StoppedError
from omk_coding_agent.runner.events import AutoRetryStart
from omk_coding_agent.runner.hook_events import Spent
from omk_coding_agent.runner.ports.verifier import Requirements, Verifier
from omk_coding_agent.runner.prompt_result import PromptResult
from omk_coding_agent.runner.runtime import Runtime
from omk_coding_agent.runner.services import Services
from omk_coding_agent.runner.ui import Ui
from omk_coding_agent.sdk import open_extensions, open_runtime
from omk_coding_agent.settings.files import ConfigError, merge
from omk_coding_agent.settings.options import Options

_NO_CLAIMS: JsonObject = {"checks": [], "protect": [], "task": None}
_OUTAGES = ("provider_auth", "provider_rate_limit", "provider_network", "provider_protocol")


class Trial(Record, frozen=True, kw_only=True):
    """One run. It holds figures, and none of the run's text."""

    outcome: Literal["pass", "fail", "inconclusive"]
    ended: str
    """`completed`, `timeout`, `limit`, `verification`, or the kind of its termination."""
    cost_usd: float | None
    tokens: int
    requests: int
    latency_ms: int
    retries: int
    interventions: int
    """Always 0: nobody is asked, and what needs an approval is refused."""
    models: tuple[str, ...]
    """Those that answered."""


class Pair(Record, frozen=True):
    task: Task
    revision: str
    """The fingerprint of the files that both runs started from."""
    trials: dict[str, Trial]
    """By configuration, in the order in which they ran."""
    unequal: tuple[str, ...]
    """The conditions that should have been equal, and were not."""


def schedule(manifest: Manifest) -> Iterator[tuple[Task, list[str]]]:
    """The tasks in a shuffled order. Each configuration goes first on a shuffled half of them."""
    chance, names = random.Random(manifest.seed), list(manifest.configurations)
    tasks = chance.sample(manifest.tasks, len(manifest.tasks))
    offset = chance.randrange(2)
    orders = [names[::-1] if (index + offset) % 2 else names for index in range(len(tasks))]
    chance.shuffle(orders)
    return zip(tasks, orders, strict=True)


class Runner:
    def __init__(
        self,
        manifest: Manifest,
        ui: Ui,
        *,
        agent_dir: Path | None = None,
        provider: Provider | None = None,
    ) -> None:
        self._manifest = manifest
        self._ui = ui
        self._agent_dir = agent_dir
        self._provider = provider

    async def pair(self, task: Task, order: list[str]) -> Pair:
        """Both start from one copy, so an edit of the original meanwhile reaches neither."""
        settings = merge(self._manifest.common.settings, {"verification": _NO_CLAIMS})
        plain = Options(
            cwd=Path(task.workspace),
            agent_dir=self._agent_dir,
            settings=settings,
            no_session=True,
            no_extensions=True,
        )
        trials: dict[str, Trial] = {}
        conditions: list[JsonObject] = []
        async with AsyncExitStack() as stack:
            original = await stack.enter_async_context(open_extensions(plain, ui=self._ui))
            seed = await stack.enter_async_context(copied(original.services.places))
            revision = await seed.snapshots.fingerprint()
            for name in order:
                async with copied(original.services.places, source=seed) as copy:
                    configuration = self._manifest.configurations[name]
                    trials[name], held = await self._trial(
                        task, configuration, copy, original.services
                    )
                conditions.append(held)
        if all(trial.ended in _OUTAGES for trial in trials.values()):
            raise ConfigError(
                f"The provider failed in both runs of {task.id}, so the comparison stops here: "
                "failures that both sides share would make them look alike."
            )
        first, second = conditions
        unequal = [name for name in first if first[name] != second.get(name)]
        answered = {trial.models for trial in trials.values() if trial.models}
        if len(answered) > 1 and "model" not in unequal:
            unequal.append("the models that answered")
        levels = {first.get("thinking level"), second.get("thinking level")}
        if "auto" in levels and len(levels) > 1:  # then the router is what is being tested
            unequal.remove("thinking level")
        return Pair(task, revision, trials, tuple(unequal))

    async def _trial(
        self, task: Task, configuration: Configuration, copy: Copy, original: Services
    ) -> tuple[Trial, JsonObject]:
        """The grader is a runtime of its own, so no configuration changes how it is graded."""
        options, moved = options_in(copy, original), copy.relocation
        claims = {"checks": moved.data(task.checks), "protect": moved.data(task.protect)}
        meter = _Meter()
        conditions: JsonObject = {}

        async def work() -> None:
            configured = _configured(options, configuration, claims)
            async with open_runtime(configured, ui=self._ui, provider=self._provider) as runtime:
                conditions.update(_held_equal(runtime, moved.reversed()))
                await meter.run(runtime, task.prompt, self._manifest.timeout_seconds)

        async with open_extensions(options) as grader:
            verifier = grader.ports.get(Verifier)
            assert verifier
            try:
                outcome = (await verifier.verify(Requirements(**claims), after=work)).verdict
            except StoppedError as error:
                self._ui.notify(f"{task.id} could not be graded. {error}", "warning")
                outcome = "inconclusive"
        return meter.trial(outcome), conditions


def _configured(base: Options, configuration: Configuration, claims: JsonObject) -> Options:
    own, rules = configuration.settings, base.settings["permissions"]
    settings = merge(base.settings, own)
    settings["permissions"] = {
        effect: [*rules[effect], *own.get("permissions", {}).get(effect, ())] for effect in rules
    }
    settings["verification"] |= _NO_CLAIMS | (claims if configuration.verify else {})
    return replace(
        base,
        settings=settings,
        provider=configuration.provider,
        model=configuration.model,
        thinking=configuration.thinking,
        tools=configuration.tools,
        exclude_tools=configuration.exclude_tools,
        extensions=[*map(Path, configuration.extensions)],
        no_extensions=False,
        skills=[*map(Path, configuration.skills)],
        system_prompt=configuration.system_prompt,
        append_system_prompt=[*base.append_system_prompt, *configuration.append_system_prompt],
    )


class _Meter:
    def __init__(self) -> None:
        self._usages: list[Usage] = []
        self._models: set[str] = set()
        self._retries = 0
        self._latency_ms = 0
        self._ended = "not_started"

    async def run(self, runtime: Runtime, prompt: str, timeout: float) -> None:
        runtime.hooks.on(Spent, self._spent, None)
        runtime.subscribe(self._heard)
        started, self._ended = time.monotonic(), "timeout"
        with anyio.move_on_after(timeout):
            result = await prompt_best_of(runtime, prompt)
            await runtime.wait_for_idle()
            self._ended = _ending(result)
            if result.error:
                runtime.services.ui.notify(result.error, "warning")
        self._latency_ms = round((time.monotonic() - started) * 1000)

    def trial(self, outcome: Literal["pass", "fail", "inconclusive"]) -> Trial:
        known = not any(usage.cost.unknown for usage in self._usages)
        return Trial(
            outcome=outcome,
            ended=self._ended,
            cost_usd=round(sum(usage.cost.total for usage in self._usages), 9) if known else None,
            tokens=sum(u.input + u.output + u.cache_read + u.cache_write for u in self._usages),
            requests=len(self._usages),
            latency_ms=self._latency_ms,
            retries=self._retries,
            interventions=0,
            models=tuple(sorted(self._models)),
        )

    def _spent(self, spent: Spent) -> None:
        self._usages.append(spent.usage)
        self._models.add(spent.model)

    def _heard(self, event: Event) -> None:
        self._retries += isinstance(event, AutoRetryStart)


def _held_equal(runtime: Runtime, here: Relocation) -> JsonObject:
    """What must be the same on both sides, as the run really got it."""
    services, conversation = runtime.services, runtime.conversation
    settings, options, model = services.settings, services.options, conversation.model
    rules = [
        sorted({here.text(f"{rule.kind}:{rule.pattern}") for rule in listed})
        for listed in (services.permissions.allow, services.permissions.deny)
    ]
    return {
        "model": model,
        "thinking level": "auto" if conversation.auto_thinking else conversation.thinking_level,
        "provider settings": (
            settings.thinking_budgets,
            settings.retry,
            settings.provider_resilience,
            settings.http_idle_timeout_ms,
        ),
        "budget": (settings.limits, settings.agent.tool_timeout_ms, settings.agent.tool_timeouts),
        "tool permissions": (rules, options.tools, options.exclude_tools),
        "environment": here.data(
            [settings.shell_path, settings.shell_command_prefix, settings.shell_pass_env]
        ),
    }


def _ending(result: PromptResult) -> str:
    if result.stop:
        return result.stop.reason
    return result.termination.kind if result.error and result.termination else result.outcome
