"""Prices and context windows, from the data bundled with genai-prices.

That package takes longer to import than a whole short run, so it is loaded only for a model that
needs it, and for a reply's cost on a thread while the server is thinking.
"""

import threading
from datetime import UTC, datetime
from functools import cache, lru_cache
from typing import TYPE_CHECKING

import anyio.to_thread
from msgspec.structs import replace

from omk_agent_core.messages import Cost, Usage
from omk_agent_core.models import Model, Prices
from omk_agent_core.providers.registry import PROVIDERS, get_model, provider_of
from omk_agent_core.providers.traits import assumed_window

if TYPE_CHECKING:
    from genai_prices.data_snapshot import DataSnapshot
    from genai_prices.types import ModelInfo

_NOT_FOR_CHAT = (
    *("audio", "embed", "guard", "image", "live", "moderation", "ocr", "orpheus", "realtime"),
    *("transcribe", "tts", "voice", "whisper", ":batch", "ft:", ".ft-"),
)

_FITS_ANY_HOSTED_MODEL = 8000

_loaded = threading.Event()


def _snapshot() -> "DataSnapshot":
    from genai_prices.data_snapshot import get_snapshot

    snapshot = get_snapshot()
    _loaded.set()
    return snapshot


@cache
def _start_loading() -> None:
    threading.Thread(target=_snapshot, name="price-catalogue", daemon=True).start()


def _catalogue_id(model: Model) -> str | None:
    provider = provider_of(model)
    return provider.catalogue_id if provider else None


def _needs_loading(model: Model) -> bool:
    return model.cost is None and not _loaded.is_set() and _catalogue_id(model) is not None


def preload(model: Model) -> None:
    """Start loading the catalogue in the background, if this model's cost comes from it."""
    if _needs_loading(model):
        _start_loading()


async def wait_until_loaded(model: Model) -> None:
    if _needs_loading(model):
        await anyio.to_thread.run_sync(_snapshot, abandon_on_cancel=True)


@lru_cache(maxsize=256)
def _find(catalogue_id: str | None, model_id: str) -> "ModelInfo | None":
    if catalogue_id is None:
        return None
    try:
        return _snapshot().find_provider_model(model_id, None, catalogue_id, None)[1]
    except LookupError:
        return None


def known_window(model: Model) -> int | None:
    """The context window, if it is set or can be looked up without loading anything."""
    if model.context_window or not _loaded.is_set():
        return model.context_window
    entry = _find(_catalogue_id(model), model.id)
    return entry.context_window if entry else None


def context_window(model: Model) -> int:
    """The model's own setting, else the catalogue's (which this may load), else a guess."""
    if not model.context_window and _catalogue_id(model):
        _snapshot()
    return known_window(model) or assumed_window(model)


def window_for(model: Model, tokens: int) -> int:
    """`context_window` to compare with a prompt of this size. A short one loads nothing."""
    if tokens > _FITS_ANY_HOSTED_MODEL:
        return context_window(model)
    return known_window(model) or assumed_window(model)


def prices_of(model: Model, prompt_tokens: int = 0, *, long_cache: bool = False) -> Prices | None:
    """The model's own prices, else today's in the catalogue for a prompt of this size."""
    if model.cost is not None:
        return model.cost
    entry = _find(_catalogue_id(model), model.id)
    if entry is None:
        return None
    from genai_prices.types import calc_unit_price

    listed = vars(entry.get_prices(datetime.now(UTC)))

    def rate(*keys: str) -> float:
        price = next((listed[key] for key in keys if listed.get(key) is not None), None)
        return float(calc_unit_price(price, 1, prompt_tokens, 1))

    writes = ("cache_write_1h_mtok" if long_cache else "cache_write_5m_mtok", "cache_write_mtok")
    return Prices(
        input=rate("input_mtok"),
        output=rate("output_mtok"),
        cache_read=rate("cache_read_mtok", "input_mtok"),
        cache_write=rate(*writes, "input_mtok"),
    )


def priced(usage: Usage, model: Model, *, long_cache: bool) -> Usage:
    """`usage` with its cost. A total that the provider itself reported is kept."""
    if usage.unknown:
        return usage
    prices = prices_of(model, usage.total_tokens - usage.output, long_cache=long_cache)
    if prices is None:
        return usage
    parts = (
        usage.input * prices.input / 1e6,
        usage.output * prices.output / 1e6,
        usage.cache_read * prices.cache_read / 1e6,
        usage.cache_write * prices.cache_write / 1e6,
    )
    total = sum(parts) if usage.cost.unknown else usage.cost.total
    return replace(usage, cost=Cost(*parts, total))


def list_models(provider: str) -> list[Model]:
    """A built-in provider's default model, then its current chat models in the catalogue."""
    info = PROVIDERS[provider]
    ids = [info.default_model] if info.default_model else []
    if info.catalogue_id:
        ids += [
            info.model_prefix + entry.id
            for entry in _snapshot().find_provider(None, info.catalogue_id, None).models
            if not entry.deprecated
            and not any(word in entry.id.lower() for word in _NOT_FOR_CHAT)
            # Google's other entries are served by Vertex AI only.
            and (provider != "google" or entry.id.startswith(("gemini", "gemma")))
            and entry.id.lower() != (info.default_model or "").lower()
        ]
    return [get_model(f"{provider}/{model_id}") for model_id in dict.fromkeys(ids)]
