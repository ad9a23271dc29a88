"""`/model`, `/scoped-models`, `/think`, `/login` and `/logout`."""

from functools import partial

import anyio.to_thread

from omk_agent_core.models import Model
from omk_agent_core.providers.traits import thinking_levels
from omk_coding_agent.frontends.tui.dialogs import Picker
from omk_coding_agent.frontends.tui.login import log_in
from omk_coding_agent.frontends.tui.rows import Choice
from omk_coding_agent.frontends.tui.ui import TerminalUi
from omk_coding_agent.runner.model_choice import require_key
from omk_coding_agent.runner.runtime import Runtime
from omk_coding_agent.settings.models import reference


class ModelCommands:
    def __init__(self, runtime: Runtime, ui: TerminalUi) -> None:
        self._runtime = runtime
        self._services = runtime.services
        self._conversation = runtime.conversation
        self._ui = ui
        self._set_level = runtime.commands["think"]

    async def model(self, pattern: str) -> str | None:
        models, saved = self._services.models, anyio.Event()
        if pattern:
            model, level = await anyio.to_thread.run_sync(models.find, pattern)
        else:
            known, current = await self._known(), reference(self._conversation.model)
            choices = [_choice(each, "current" * (name == current)) for name, each in known.items()]
            picker = Picker(self._ui.screen, "Choose a model", choices, current)

            def choose_for_good() -> None:
                saved.set()
                picker.confirm()

            picker.on("ctrl+s", choose_for_good, "choose as the default")
            if not (name := await self._ui.ask(picker)):
                return None
            model, level = known[name], None
        require_key(self._services, model)
        await self._conversation.set_model(model)
        if level:
            await self._conversation.set_thinking_level(level)
        if saved.is_set():
            self._services.save_settings(
                {"defaultProvider": model.provider, "defaultModel": model.id}
            )
        return f"The model is {reference(model)}{', also from now on' * saved.is_set()}."

    async def scoped_models(self, _: str) -> str | None:
        known, services = await self._known(), self._services
        scope = services.models.scope(services.settings.enabled_models)
        chosen = {reference(model): f":{level}" if level else "" for model, level in scope}

        def choices() -> list[Choice]:
            names = dict.fromkeys([*(reference(model) for model, _ in scope), *known])
            return [Choice(name, f"{'☑' if name in chosen else '☐'} {name}") for name in names]

        def toggle() -> None:
            if (name := picker.selected) and chosen.pop(name, None) is None:
                chosen[name] = ""
            picker.offer(choices(), name)

        key = self._ui.screen.keymap.hint("app.model.cycleForward")
        picker = Picker(self._ui.screen, f"The models that {key} steps through", choices())
        picker.on("enter", partial(picker.close, "save"), "save")
        picker.on("tab", toggle, "tick")
        if not await self._ui.ask(picker):
            return None
        services.save_settings({"enabledModels": [name + level for name, level in chosen.items()]})
        return f"{key} steps through {', '.join(chosen) or 'every model'}."

    async def think(self, level: str) -> object:
        """Adds a picker to the command that every front end has."""
        conversation = self._conversation
        if not level:
            choices = [Choice(each, each) for each in thinking_levels(conversation.model)]
            choices.append(Choice("auto", "auto", "chosen for each prompt"))
            current = "auto" if conversation.auto_thinking else conversation.thinking_level
            level = await self._ui.pick("Choose a thinking level", choices, current) or ""
        return await self._runtime.run_command(self._set_level, level) if level else None

    async def login(self, _: str) -> str | None:
        model = await log_in(self._ui, self._services.models, self._services.places.agent_dir)
        if model is None or model == self._conversation.model:
            return None
        await self._conversation.set_model(model)
        return f"The model is {reference(model)}."

    async def logout(self, _: str) -> str | None:
        models = self._services.models
        stored = [name for name in models.providers if models.keys.source(name) == "auth.json"]
        if not stored:
            return "No key is stored. Those in variables and in models.json are yours to remove."
        if name := await self._ui.select("Remove the stored key of", stored):
            models.keys.store(name, None)
        return name and f"The key of {name} is removed."

    async def _known(self) -> dict[str, Model]:
        available = await anyio.to_thread.run_sync(self._services.models.available)
        return {reference(model): model for model in (self._conversation.model, *available)}


def _choice(model: Model, note: str) -> Choice:
    traits = (note, "thinks" * model.reasoning, "sees images" * ("image" in model.input))
    return Choice(reference(model), reference(model), " · ".join(filter(None, traits)))
