"""What an editor lets the user pick for a session: the mode, the model and the thinking level."""

from typing import cast

from acp import schema

from omk_agent_core.providers.traits import thinking_levels
from omk_coding_agent.runner.runtime import Runtime
from omk_coding_agent.settings.models import reference
from omk_coding_agent.settings.schema import ThinkingChoice

_NAMES = {"mode": "Mode", "model": "Model", "thought_level": "Thinking"}
"""By the protocol's category, which also serves as the id."""


def current_choices(runtime: Runtime) -> dict[str, str]:
    conversation = runtime.conversation
    return {
        "mode": "plan" if runtime.plan_mode else "work",
        "model": reference(conversation.model),
        "thought_level": "auto" if conversation.auto_thinking else conversation.thinking_level,
    }


def config_options(
    runtime: Runtime,
) -> list[schema.SessionConfigOptionSelect | schema.SessionConfigOptionBoolean]:
    current = current_choices(runtime)
    return [
        schema.SessionConfigOptionSelect(
            id=key,
            category=key,
            name=_NAMES[key],
            current_value=current[key],
            options=[schema.SessionConfigSelectOption(value=each, name=each) for each in values],
        )
        for key, values in _offered(runtime).items()
    ]


async def choose(runtime: Runtime, key: str, value: str) -> None:
    if value not in _offered(runtime).get(key, ()):
        raise ValueError(f"{value!r} is not on offer for {key!r}.")
    if key == "mode":
        command = runtime.commands["plan"]
        result = await runtime.run_command(command, "on" if value == "plan" else "off")
        if result.error:
            raise ValueError(result.error)
    elif key == "model":
        await runtime.conversation.set_model(runtime.services.models.get(*value.split("/", 1)))
    else:
        await runtime.conversation.set_thinking_level(cast(ThinkingChoice, value))


def _offered(runtime: Runtime) -> dict[str, list[str]]:
    services, model = runtime.services, runtime.conversation.model
    scoped = [each for each, _ in services.models.scope(services.settings.enabled_models)]
    models = map(reference, [*(scoped or services.models.available()), model])
    return {
        "mode": ["work", "plan"],
        "model": list(dict.fromkeys(models)),
        "thought_level": [*thinking_levels(model), "auto"],
    }
