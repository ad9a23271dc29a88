"""`models.json`: the user's own providers, and adjustments to the built-in ones."""

from pathlib import Path

from msgspec import to_builtins

from omk_agent_core.models import Model
from omk_agent_core.providers.registry import PROVIDERS, get_model
from omk_agent_core.records import JsonObject, Record
from omk_coding_agent.settings.files import ConfigError, convert, merge, read_json


class ProviderConfig(Record, frozen=True):
    base_url: str | None = None
    api: str | None = None
    api_key: str | None = None
    headers: dict[str, str] = {}
    auth_header: bool = False
    """Also send the key as a bearer token."""
    compat: JsonObject = {}
    models: tuple[JsonObject, ...] = ()
    model_overrides: dict[str, JsonObject] = {}

    def __repr__(self) -> str:
        return f"ProviderConfig(base_url={self.base_url!r})"

    def model_headers(self, model_id: str) -> dict[str, str]:
        own = convert(self._fields(model_id).get("headers", {}), dict[str, str], model_id)
        return self.headers | own

    def model(self, provider: str, model_id: str, source: object) -> Model:
        """Any id is served: what is not listed gets the provider's defaults."""
        where = f"{source}: model {model_id!r} of provider {provider!r}"
        fields: JsonObject = {"id": model_id}
        if provider in PROVIDERS:
            fields = to_builtins(get_model(f"{provider}/{model_id}"))
        shared = {"baseUrl": self.base_url, "api": self.api, "compat": self.compat}
        fields = merge(fields, {key: value for key, value in shared.items() if value})
        return convert(merge(fields, self._fields(model_id)) | {"provider": provider}, Model, where)

    def _fields(self, model_id: str) -> JsonObject:
        listed = next((each for each in reversed(self.models) if each["id"] == model_id), {})
        return merge(listed, self.model_overrides.get(model_id, {}))


def parse_provider(name: str, value: object, source: object) -> ProviderConfig:
    config = convert(value, ProviderConfig, f"{source}: provider {name!r}")
    for index, listed in enumerate(config.models):
        if not (isinstance(listed.get("id"), str) and listed["id"]):
            raise ConfigError(f"{source}: models[{index}] of provider {name!r} needs an `id`.")
    return config


def read_providers(path: Path) -> dict[str, ProviderConfig]:
    content = read_json(path)
    if content and "providers" not in content:
        raise ConfigError(f'{path} needs a top-level "providers" object.')
    providers = convert(content.get("providers", {}), JsonObject, f"{path}: providers")
    return {name: parse_provider(name, value, path) for name, value in providers.items()}
