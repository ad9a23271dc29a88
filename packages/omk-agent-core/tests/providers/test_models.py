import subprocess
import sys

import genai_prices
import pytest
from msgspec.structs import replace

from omk_agent_core.models import Prices
from omk_agent_core.providers import (
    PROVIDERS,
    context_window,
    get_model,
    list_models,
    output_limit,
    prices_of,
    thinking_levels,
)
from omk_agent_core.providers.apis.base import usage_of
from omk_agent_core.providers.catalogue import priced
from provider_servers import CHAT, Server, ask, chunk, model_for, reply, sse


def test_any_id_of_a_known_provider_is_a_model():
    model = get_model("openrouter/acme/unheard-of:free")
    assert (model.provider, model.id) == ("openrouter", "acme/unheard-of:free")
    assert (context_window(model), output_limit(model)) == (128_000, 16_384)
    assert (prices_of(model), thinking_levels(model)) == (None, ("off",))


@pytest.mark.parametrize(("name", "why"), [("acme/x", "anthropic, openai"), ("ollama", "<id>")])
def test_a_name_that_is_no_model_says_what_to_write(name, why):
    with pytest.raises(ValueError, match=why):
        get_model(name)


@pytest.mark.parametrize("name", [name for name, p in PROVIDERS.items() if p.catalogue_id])
def test_the_catalogue_knows_each_default_model_and_lists_no_embeddings(name):
    default, *others = list_models(name)
    assert default == get_model(name)
    assert prices_of(default).output > 0
    assert others
    assert not any("embed" in model.id for model in others)


@pytest.mark.parametrize(
    ("name", "limit", "levels"),
    [
        ("anthropic/claude-opus-4-20250514", 32_000, "off minimal low medium high"),
        ("anthropic/claude-opus-4-5-20251101", 64_000, "off minimal low medium high"),
        ("openrouter/anthropic/claude-sonnet-4.6", 64_000, "off low medium high max"),
        ("anthropic/claude-opus-9", 64_000, "low medium high xhigh max"),
        ("openai/gpt-5-2025-08-07", 128_000, "minimal low medium high"),
        ("openai/gpt-5.2", 128_000, "off low medium high xhigh"),
        ("openai/o3", 100_000, "low medium high"),
        ("openai/gpt-4o", 16_384, "off"),
    ],
)
def test_limits_and_levels_follow_from_the_name(name, limit, levels):
    model = get_model(name)
    assert (output_limit(model), " ".join(thinking_levels(model))) == (limit, levels)


def test_a_models_own_settings_win():
    model = get_model("anthropic/claude-haiku-4-5")
    assert context_window(model) == 200_000
    levels = {"minimal": None, "ultra": "max"}
    own = replace(model, context_window=9, max_tokens=8, cost=Prices(7), thinking_level_map=levels)
    assert (context_window(own), output_limit(own), prices_of(own)) == (9, 8, Prices(7))
    assert thinking_levels(own) == ("off", "low", "medium", "high", "ultra")


@pytest.mark.parametrize("name", ["anthropic/claude-sonnet-4-5", "openai/gpt-5.6-sol", "google"])
@pytest.mark.parametrize("read", [0, 1000, 400_000])
def test_costs_agree_with_the_catalogues_own_sums(name, read):
    model = get_model(name)
    counts = {"cache_read_tokens": read, "cache_write_tokens": 70, "output_tokens": 50}
    theirs = genai_prices.calc_price(
        genai_prices.Usage(input_tokens=read + 100, **counts), model.id, provider_id=model.provider
    )
    ours = priced(usage_of(30, 50, read, 70), model, long_cache=False).cost
    assert ours.total == pytest.approx(float(theirs.total_price))


def test_a_long_lived_cache_write_costs_more():
    model = get_model("anthropic")
    assert prices_of(model, long_cache=True).cache_write > prices_of(model).cache_write


@pytest.mark.anyio
async def test_a_cost_is_given_looked_up_reported_or_unknown(provider):
    billed = sse(chunk("stop"), {"usage": {"prompt_tokens": 1, "cost": 0.5}})
    with Server(*[reply(CHAT, "Hi")] * 3, billed, sse(chunk("stop"))) as server:
        unlisted = model_for(CHAT, server.url)
        given = replace(unlisted, cost=Prices(1e6, 2e6, 3e6))
        listed = replace(get_model("groq"), base_url=server.url)
        models = (unlisted, given, listed, given, given)
        costs = [(await ask(provider, model)).usage.cost for model in models]
    assert [cost.unknown for cost in costs] == [True, False, False, False, True]
    assert (costs[1].total, costs[3].total) == (40 + 2 * 20 + 3 * 60, 0.5)
    assert 0 < costs[2].total < 0.01


PROGRAM = """
import sys, anyio
from msgspec.structs import replace
from omk_agent_core.messages import UserMessage
from omk_agent_core.models import Prices, Request
from omk_agent_core.providers import HttpProvider, context_window, get_model

async def cost(model):
    request = Request(replace(model, base_url=sys.argv[1]), [UserMessage("hi")])
    return [e async for e in HttpProvider().stream(request)][-1].message.usage.cost

for model in (replace(get_model("groq"), cost=Prices(1)), get_model("nvidia")):
    anyio.run(cost, model)
context_window(model)
print(sorted({"genai_prices", "pydantic", "httpx2", "urllib.request"} & set(sys.modules)))
print(anyio.run(cost, get_model("groq")).unknown)
"""


def test_the_catalogue_is_loaded_only_for_a_model_that_it_can_price():
    with Server(reply(CHAT, "Hi")) as server:
        output = subprocess.check_output([sys.executable, "-c", PROGRAM, server.url], text=True)
    assert output.split() == ["[]", "False"]
