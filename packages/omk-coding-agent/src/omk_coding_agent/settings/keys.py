"""A provider's key: from `--api-key`, `auth.json`, its variable or `models.json`, in that order."""

import os
from collections.abc import Mapping
from pathlib import Path

from omk_agent_core.models import Credentials, Model
from omk_agent_core.providers.registry import PROVIDERS
from omk_agent_core.records import JsonObject, Record
from omk_coding_agent.redactor import Redactor
from omk_coding_agent.settings import secrets
from omk_coding_agent.settings.files import convert, read_json, update_json
from omk_coding_agent.settings.models_file import ProviderConfig


class _Key(Record, frozen=True):
    value: str
    source: str
    literal: bool = False


class Keys:
    def __init__(
        self, auth_file: Path, providers: Mapping[str, ProviderConfig], redactor: Redactor
    ) -> None:
        self.given: dict[str, str] = {}
        """By provider, for this run only."""
        self._auth_file = auth_file
        self._providers = providers
        self._redactor = redactor
        self._command_output: dict[str, str] = {}
        self._stored = self._read_stored()
        for value in (*self._stored.values(), *(each.api_key for each in providers.values())):
            if value and not value.startswith(("!", "$")):
                redactor.add(value)

    def source(self, provider: str) -> str | None:
        """Where this provider's key is; no command is run to find out."""
        key = self._find(provider)
        return key.source if key and (key.literal or secrets.is_resolvable(key.value)) else None

    def is_ready(self, provider: str) -> bool:
        """Whether it has a key, or is a server that the user described without one."""
        if self._find(provider):
            return self.source(provider) is not None
        config = self._providers.get(provider)
        return config is not None and bool(config.base_url or config.models or config.headers)

    def missing_variable(self, provider: str) -> str | None:
        """The variable to set, for a built-in provider that needs a key and has none."""
        variable = PROVIDERS[provider].key_variable if provider in PROVIDERS else None
        return variable if variable and not self.is_ready(provider) else None

    def bare_variable(self, provider: str) -> str | None:
        """A key that is the name of a variable: pi would read that, and here it is a literal."""
        key = self._find(provider)
        return key.value if key and not key.literal and key.value in os.environ else None

    def variables(self) -> set[str]:
        """The names that keys and headers are read from, which commands must not see."""
        values = [*self._stored.values()]
        for config in self._providers.values():
            values += [config.api_key or "", *config.headers.values()]
            for listed in config.models:
                values += config.model_headers(listed["id"]).values()
        return {name for value in values for name in secrets.variables_in(value)}

    def store(self, provider: str, key: str | None) -> None:
        """Save a key in `auth.json`, or with None remove it."""
        escaped = key and ("$" if key.startswith("!") else "") + key.replace("$", "$$")
        update_json(self._auth_file, {provider: escaped and {"type": "api_key", "key": escaped}})
        self._auth_file.chmod(0o600)
        self._stored = self._read_stored()

    async def credentials(self, model: Model) -> Credentials | None:
        config = self._providers.get(model.provider, ProviderConfig())
        key = self._find(model.provider)
        headers = {
            name: await self._resolve(_Key(value, f"header {name} in models.json"))
            for name, value in config.model_headers(model.id).items()
        }
        if key is None:
            return Credentials(None, headers) if headers else None
        api_key = await self._resolve(key)
        self._redactor.add(api_key)
        if config.auth_header:
            headers["Authorization"] = f"Bearer {api_key}"
        return Credentials(api_key, headers, key.source)

    async def _resolve(self, key: _Key) -> str:
        if key.literal:
            return key.value
        if key.value in self._command_output:
            return self._command_output[key.value]
        value = await secrets.resolve(key.value, key.source)
        if key.source == "auth.json":  # a command in models.json may mint short-lived tokens
            self._command_output[key.value] = value
        return value

    def _find(self, provider: str) -> _Key | None:
        if provider in self.given:
            return _Key(self.given[provider], "--api-key", literal=True)
        if provider in self._stored:
            return _Key(self._stored[provider], "auth.json")
        variable = PROVIDERS[provider].key_variable if provider in PROVIDERS else None
        if variable and os.environ.get(variable):
            return _Key(os.environ[variable], variable, literal=True)
        config = self._providers.get(provider)
        return _Key(config.api_key, "models.json") if config and config.api_key else None

    def _read_stored(self) -> dict[str, str]:
        """Entries of other types, such as another program's subscription logins, are passed by."""
        entries = convert(read_json(self._auth_file), dict[str, JsonObject], self._auth_file)
        return {
            provider: convert(entry.get("key"), str, f"{self._auth_file}: the key of {provider!r}")
            for provider, entry in entries.items()
            if entry.get("type", "api_key") == "api_key"
        }
