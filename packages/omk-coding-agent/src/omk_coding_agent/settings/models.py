"""The models that this user can reach, and which one a name means."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import cast, get_args

from omk_agent_core.models import Model, ThinkingLevel
from omk_agent_core.providers.registry import PROVIDERS
from omk_coding_agent.redactor import Redactor
from omk_coding_agent.settings.files import ConfigError
from omk_coding_agent.settings.keys import Keys
from omk_coding_agent.settings.models_file import ProviderConfig, parse_provider, read_providers


class NoModelError(ConfigError):
    def __init__(self, models_file: Path) -> None:
        super().__init__(
            "No model is set up. Do one of these:\n"
            "  - set a key: export ANTHROPIC_API_KEY=... (or OPENAI_API_KEY, GEMINI_API_KEY, ...)\n"
            "  - name a local server's model: omk --model ollama/qwen3 (or llama.cpp/, vllm/)\n"
            f"  - describe any other server in {models_file}:\n"
            '    {"providers": {"mine": {"baseUrl": "http://127.0.0.1:8000/v1",\n'
            '      "api": "openai-completions", "models": [{"id": "my-model"}]}}}'
        )


def reference(model: Model) -> str:
    return f"{model.provider}/{model.id}"


class Models:
    def __init__(self, agent_dir: Path, redactor: Redactor) -> None:
        self._file = agent_dir / "models.json"
        self._configs = read_providers(self._file)
        self.keys = Keys(agent_dir / "auth.json", self._configs, redactor)

    def register(self, name: str, config: object) -> None:
        """Add a provider that is described as in `models.json`."""
        self._configs[name] = parse_provider(name, config, "register_provider")

    @property
    def providers(self) -> list[str]:
        """The user's own first."""
        return list(dict.fromkeys([*self._configs, *PROVIDERS]))

    def get(self, provider: str, model_id: str) -> Model:
        provider = self._provider_named(provider)
        return self._configs.get(provider, ProviderConfig()).model(provider, model_id, self._file)

    def configured(self) -> list[Model]:
        """Those that `models.json` names and that have what they need to run."""
        return [
            self.get(provider, model_id)
            for provider in self._configs
            if self.keys.is_ready(provider)
            for model_id in dict.fromkeys(self._listed(provider))
        ]

    def available(self) -> list[Model]:
        """Every known model of every provider that is ready. This loads the catalogue."""
        return self._known(filter(self.keys.is_ready, self.providers))

    def default(self, provider: str | None = None) -> Model:
        candidates = filter(self.keys.is_ready, self.providers)
        for name in [self._provider_named(provider)] if provider else candidates:
            built_in = PROVIDERS[name].default_model if name in PROVIDERS else None
            if model_id := next(iter(self._listed(name)), built_in):
                return self.get(name, model_id)
        if provider:
            raise ConfigError(f"Name a model of {provider}: --model {provider}/<id>.")
        raise NoModelError(self._file)

    def find(self, pattern: str, provider: str | None = None) -> tuple[Model, ThinkingLevel | None]:
        """The model for `id`, `provider/id` or part of a name, and any `:level` after it."""
        name, level = self._without_level(pattern)
        prefix, _, rest = name.partition("/")
        if provider:
            provider = self._provider_named(provider)
            name = (
                rest if rest and prefix == provider and name not in self._listed(prefix) else name
            )
        else:
            own = next((p for p in self._configs if name in self._listed(p)), None)
            if rest and prefix.lower() in map(str.lower, self.providers):
                if own is None or self.keys.is_ready(self._provider_named(prefix)):
                    provider, name = self._provider_named(prefix), rest
                else:
                    provider = own
            elif own and self.keys.is_ready(own):
                provider = own
        if provider and name in self._listed(provider):
            return self.get(provider, name), level
        return self._search(name, provider), level

    def scope(self, patterns: Sequence[str]) -> list[tuple[Model, ThinkingLevel | None]]:
        """The models that names and globs select for cycling, in the order given. One list may
        serve several machines, so what is not set up here selects nothing."""
        chosen: dict[str, tuple[Model, ThinkingLevel | None]] = {}
        for pattern in patterns:
            glob, level = self._without_level(pattern)
            if "*" in glob or "?" in glob:
                matches = [
                    model
                    for model in self.available()
                    if any(
                        fnmatchcase(n.lower(), glob.lower()) for n in (model.id, reference(model))
                    )
                ]
            else:
                matches = []
                with suppress(ConfigError):
                    matches = [self.find(glob)[0]]
            for model in matches:
                if not self.keys.missing_variable(model.provider):
                    chosen.setdefault(reference(model), (model, level))
        return list(chosen.values())

    def _search(self, name: str, provider: str | None) -> Model:
        # An id with a version in it is taken as written: the catalogue is slow to load and may
        # not know it yet, and a near match would silently be another model.
        is_versioned = any(character.isdigit() for character in name)
        if provider in PROVIDERS and provider not in self._configs and is_versioned:
            return self.get(provider, name)
        known = self._known([provider]) if provider else self.available()
        if not known and not provider:
            raise NoModelError(self._file)
        wanted = name.lower()
        exact = [model for model in known if model.id.lower() == wanted]
        partial = [model for model in known if wanted in f"{model.id} {model.name or ''}".lower()]
        if exact or (partial and not (provider in PROVIDERS and is_versioned)):
            return (exact or partial)[0]
        if provider:
            return self.get(provider, name)
        raise ConfigError(
            f"No model matches {name!r}. See omk --list-models, or write provider/id."
        )

    def _known(self, providers: Iterable[str]) -> list[Model]:
        from omk_agent_core.providers.catalogue import list_models

        models: list[Model] = []
        for provider in providers:
            catalogued = list_models(provider) if provider in PROVIDERS else []
            ids = dict.fromkeys([*self._listed(provider), *(model.id for model in catalogued)])
            models += [self.get(provider, model_id) for model_id in ids]
        return models

    def _listed(self, provider: str) -> list[str]:
        config = self._configs.get(provider, ProviderConfig())
        return [*(model["id"] for model in config.models), *config.model_overrides]

    def _provider_named(self, name: str) -> str:
        matches = [known for known in self.providers if known.lower() == name.lower()]
        if not matches:
            raise ConfigError(
                f"Unknown provider {name!r}. Describe it in {self._file}, or use one of: "
                f"{', '.join(self.providers)}."
            )
        return name if name in matches else matches[0]

    def _without_level(self, pattern: str) -> tuple[str, ThinkingLevel | None]:
        name, _, suffix = pattern.rpartition(":")
        is_an_id = any(
            pattern in (model_id, f"{provider}/{model_id}")
            for provider in self._configs
            for model_id in self._listed(provider)
        )
        if name and suffix in get_args(ThinkingLevel) and not is_an_id:
            return name, cast(ThinkingLevel, suffix)
        return pattern, None
