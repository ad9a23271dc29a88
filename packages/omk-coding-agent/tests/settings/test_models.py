import stat

import pytest

from omk_coding_agent import ConfigError
from omk_coding_agent.redactor import Redactor
from omk_coding_agent.settings.models import Models, reference

pytestmark = pytest.mark.anyio
LOCAL = {"baseUrl": "http://127.0.0.1:9/v1", "api": "openai-completions"}


def models_with(rig, **providers):
    rig.write_json("models.json", providers=providers)
    return Models(rig.agent_dir, Redactor())


@pytest.mark.parametrize(
    ("pattern", "expected", "level"),
    [
        ("mine/qwen3:8b", "mine/qwen3:8b", None),
        ("qwen3:8b:high", "mine/qwen3:8b", "high"),
        ("QWEN", "mine/qwen3:8b", None),
        ("openai/gpt-oss", "mine/openai/gpt-oss", None),
        ("mine/not-listed", "mine/not-listed", None),
        ("anthropic/claude-future-9:low", "anthropic/claude-future-9", "low"),
        ("ollama/anything", "ollama/anything", None),
    ],
)
def test_a_name_finds_its_model_and_level(rig, pattern, expected, level):
    models = models_with(
        rig, mine=LOCAL | {"models": [{"id": "qwen3:8b"}, {"id": "openai/gpt-oss"}]}
    )
    model, found_level = models.find(pattern)
    assert (reference(model), found_level) == (expected, level)


def test_a_built_in_provider_is_adjusted_and_compat_is_layered(rig):
    adjusted = {
        "baseUrl": "http://127.0.0.1:9",
        "compat": {"a": 1, "b": 1},
        "modelOverrides": {"claude-x-1": {"contextWindow": 5000, "compat": {"b": 2}}},
    }
    model = models_with(rig, anthropic=adjusted).get("anthropic", "claude-x-1")
    assert (model.api, model.base_url) == ("anthropic-messages", "http://127.0.0.1:9")
    assert (model.context_window, model.compat) == (5000, {"a": 1, "b": 2})


def test_a_bad_model_is_named(rig):
    with pytest.raises(ConfigError, match=r"model 'm' of provider 'mine'.*baseUrl"):
        models_with(rig, mine={"api": "openai-completions", "models": [{"id": "m"}]}).default()


async def test_keys_are_looked_up_in_order(rig, monkeypatch):
    models = models_with(rig, openai={"apiKey": "from-models"})

    async def key():
        return (await models.keys.credentials(models.get("openai", "gpt-5"))).api_key

    assert await key() == "from-models"
    monkeypatch.setenv("OPENAI_API_KEY", "from-$variable")
    assert await key() == "from-$variable"
    models.keys.store("openai", "!from-$auth")
    assert await key() == "!from-$auth"
    assert stat.S_IMODE((rig.agent_dir / "auth.json").stat().st_mode) == 0o600
    models.keys.given["openai"] = "from-flag"
    assert await key() == "from-flag"


async def test_values_interpolate_and_run_commands(rig, monkeypatch):
    headers = {"X-A": "${TEAM}-$TEAM-$$-$!"}
    config = {"apiKey": "!echo minted", "headers": headers, "authHeader": True}
    models = models_with(rig, mine=LOCAL | config)
    with pytest.raises(ConfigError, match="TEAM"):
        await models.keys.credentials(models.get("mine", "m"))
    monkeypatch.setenv("TEAM", "t")
    credentials = await models.keys.credentials(models.get("mine", "m"))
    assert credentials.headers == {"X-A": "t-t-$-!", "Authorization": "Bearer minted"}
    assert models.keys.variables() == {"TEAM"}


async def test_a_resumed_session_keeps_its_model_unless_another_is_named(rig):
    rig.serve([{"text": "hi"}], name="other", reasoning=True)
    async with rig.open(model="other/scripted:high") as omk:
        await omk.prompt("hi")
    async with rig.open(continue_latest=True) as omk:
        assert (omk.conversation.model.provider, omk.conversation.thinking_level) == (
            "other",
            "high",
        )
    async with rig.open(continue_latest=True, provider="mock") as omk:
        assert omk.conversation.model.provider == "mock"
