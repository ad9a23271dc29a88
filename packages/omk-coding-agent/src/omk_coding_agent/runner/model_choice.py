"""Which model and thinking level a session runs with, and stepping through the others."""

from contextlib import suppress

from omk_agent_core.models import Model, ThinkingLevel
from omk_agent_core.providers.traits import thinking_levels
from omk_coding_agent.runner.runtime import Runtime
from omk_coding_agent.runner.services import Services
from omk_coding_agent.sessions.context import Context
from omk_coding_agent.settings.files import ConfigError
from omk_coding_agent.settings.models import reference
from omk_coding_agent.settings.schema import ThinkingChoice


def first_choice(services: Services, recorded: Context) -> tuple[Model, ThinkingChoice]:
    """From the options, else the session, else the settings, else the first model that can run."""
    options, settings, models = services.options, services.settings, services.models
    level: ThinkingLevel | None = None
    if options.model:
        model, level = models.find(options.model, options.provider)
    elif options.provider:
        is_default = options.provider == settings.default_provider and settings.default_model
        model = _settings_default(services)[0] if is_default else models.default(options.provider)
    elif resumed := _recorded_model(services, recorded):
        model = resumed
    else:
        model, level = _settings_default(services)
    if options.api_key:
        if not (options.model or options.provider):
            raise ConfigError("Say whose key --api-key is, with --provider or --model.")
        models.keys.given[model.provider] = options.api_key
    require_key(services, model)
    if name := models.keys.bare_variable(model.provider):
        advice = f"is sent as written. To use the variable of that name, write ${name}."
        services.ui.notify(f"The key of {model.provider} {advice}", "warning")
    default = settings.default_thinking_level
    resumed_level = None if default == "auto" else recorded.thinking_level
    return model, options.thinking or level or resumed_level or default


def require_key(services: Services, model: Model) -> None:
    if variable := services.models.keys.missing_variable(model.provider):
        auth_file = services.places.agent_dir / "auth.json"
        raise ConfigError(
            f"No API key for {model.provider}. Set {variable}, or add the key to {auth_file}."
        )


async def restore_choices(runtime: Runtime, recorded: Context) -> None:
    """Take up what a session or a branch last ran with, where it can still run."""
    conversation = runtime.conversation
    await conversation.adopt(
        _recorded_model(runtime.services, recorded) or conversation.model,
        recorded.thinking_level or conversation.thinking_level,
        recorded,
    )


async def cycle_model(runtime: Runtime, step: int = 1) -> Model | None:
    """Step through `enabledModels`, or all available ones. None if there is no other."""
    services, conversation = runtime.services, runtime.conversation
    scope = services.models.scope(services.settings.enabled_models)
    choices = scope or [(model, None) for model in services.models.available()]
    names, current = [reference(model) for model, _ in choices], reference(conversation.model)
    if not set(names) - {current}:
        return None
    model, level = choices[(names.index(current) + step) % len(names) if current in names else 0]
    await conversation.set_model(model)
    if level:
        await conversation.set_thinking_level(level)
    return model


async def cycle_thinking_level(runtime: Runtime) -> ThinkingLevel | None:
    conversation = runtime.conversation
    levels = thinking_levels(conversation.model)
    if len(levels) < 2:
        return None
    level = levels[(levels.index(conversation.thinking_level) + 1) % len(levels)]
    await conversation.set_thinking_level(level)
    return level


def _settings_default(services: Services) -> tuple[Model, ThinkingLevel | None]:
    settings, models = services.settings, services.models
    scope = models.scope(settings.enabled_models)
    if unmatched := [name for name in settings.enabled_models if not models.scope([name])]:
        services.ui.notify(f"No usable model matches {', '.join(unmatched)}.", "warning")
    if not settings.default_model:
        return scope[0] if scope else (models.default(settings.default_provider), None)
    default = models.find(settings.default_model, settings.default_provider)
    return next((each for each in scope if each[0] == default[0]), scope[0]) if scope else default


def _recorded_model(services: Services, recorded: Context) -> Model | None:
    if recorded.model is None:
        return None
    with suppress(ConfigError):
        model = services.models.get(*recorded.model)
        require_key(services, model)
        return model
    name = "/".join(recorded.model)
    services.ui.notify(f"This session ran with {name}, which is not set up here.", "warning")
    return None
