"""Choosing a provider or a local server: on a first run, and for `/login`."""

from pathlib import Path

from omk_agent_core.models import Model
from omk_agent_core.providers.registry import PROVIDERS, ProviderInfo
from omk_coding_agent.frontends.tui.dialogs import Field
from omk_coding_agent.frontends.tui.rows import Choice
from omk_coding_agent.frontends.tui.text import from_home
from omk_coding_agent.frontends.tui.ui import TerminalUi
from omk_coding_agent.settings.files import read_json, update_json
from omk_coding_agent.settings.models import Models

_OTHER = "custom"
_LISTING_SECONDS = 3


async def log_in(ui: TerminalUi, models: Models, agent_dir: Path) -> Model | None:
    """A model that can run now. Dismissing a later step goes back to the first."""
    choices = [Choice(name, name, _state(info, models)) for name, info in PROVIDERS.items()]
    choices.sort(key=lambda choice: choice.value not in ("anthropic", "openai", "google", "ollama"))
    choices.append(Choice(_OTHER, "another server", "any that speaks OpenAI's chat API"))
    name = None
    while name := await ui.pick("Choose a provider, or a server of your own", choices, name):
        info = PROVIDERS.get(name) or ProviderInfo(_OTHER, "")
        is_hosted = info.key_variable is not None
        if model := await (_hosted if is_hosted else _own_server)(ui, models, agent_dir, info):
            return model
    return None


def _state(info: ProviderInfo, models: Models) -> str:
    if source := models.keys.source(info.name):
        return f"has a key, from {source}"
    return "API key" if info.key_variable else f"local server, {info.base_url}"


async def _hosted(
    ui: TerminalUi, models: Models, agent_dir: Path, info: ProviderInfo
) -> Model | None:
    title = f"Paste your {info.name} API key. (Or quit, and set {info.key_variable}.)"
    key = (await ui.ask(Field(ui.screen, title, secret=True)) or "").strip()
    if not key:
        return None
    _store_key(ui, models, agent_dir, info.name, key)
    if info.url_variable and not info.url:
        ui.notify(f"{info.name} also needs its address in {info.url_variable}.", "warning")
    return models.default(info.name)


async def _own_server(
    ui: TerminalUi, models: Models, agent_dir: Path, info: ProviderInfo
) -> Model | None:
    field = Field(ui.screen, "The server's base URL", text=info.url, placeholder="http://host/v1")
    url = (await ui.ask(field) or "").strip().rstrip("/")
    if not url:
        return None
    url, name, key = url if "://" in url else f"http://{url}", info.name, None
    file = agent_dir / "models.json"
    present = read_json(file).get("providers", {})
    if name == _OTHER:
        key = await ui.ask(Field(ui.screen, "Its API key, if it needs one", secret=True))
        if key is None:
            return None
        names = (_OTHER, *(f"{_OTHER}-{number}" for number in range(2, len(present) + 2)))
        name = next(n for n in names if present.get(n, {}).get("baseUrl", url) == url)
    if served := await _served_models(ui, url, key):
        model_id = await ui.select("Choose a model", served)
    else:
        model_id = (await ui.input("The model's name") or "").strip()
    if not model_id:
        return None
    listed = present.get(name, {}).get("models", [])
    listed += [] if any(each["id"] == model_id for each in listed) else [{"id": model_id}]
    config = {"baseUrl": url, "api": info.api, "models": listed}
    update_json(file, {"providers": {name: config}})
    models.register(name, present.get(name, {}) | config)
    ui.notify(f"The server is described in {from_home(file)}.")
    if key:
        _store_key(ui, models, agent_dir, name, key)
    return models.get(name, model_id)


def _store_key(ui: TerminalUi, models: Models, agent_dir: Path, name: str, key: str) -> None:
    models.keys.store(name, key)
    ui.notify(f"The key is in {from_home(agent_dir / 'auth.json')}, which only you can read.")


async def _served_models(ui: TerminalUi, url: str, key: str | None) -> list[str]:
    import httpx2

    headers = {"authorization": f"Bearer {key}"} if key else {}
    try:
        async with httpx2.AsyncClient(timeout=_LISTING_SECONDS, trust_env=False) as client:
            response = await client.get(f"{url}/models", headers=headers)
        return sorted(str(each["id"]) for each in response.raise_for_status().json()["data"])
    except (httpx2.HTTPError, httpx2.InvalidURL, ValueError, LookupError, TypeError) as error:
        reason = str(error).partition("\n")[0] or type(error).__name__
        ui.notify(f"{url} did not list its models: {reason}", "warning")
        return []
