"""Whether a provider is described rightly, has a key, and answers."""

from contextlib import aclosing
from urllib.parse import SplitResult

import anyio
import httpx2

from omk_agent_core.messages import UserMessage
from omk_agent_core.models import Credentials, Model, Request
from omk_agent_core.providers.apis import wire_for
from omk_agent_core.providers.endpoint import Endpoint
from omk_agent_core.providers.faults import Fault
from omk_agent_core.records import JsonObject, Record, to_wire
from omk_agent_core.reply_events import ReplyError
from omk_coding_agent.diagnostics.checks import Category, Check
from omk_coding_agent.runner.model_choice import require_key
from omk_coding_agent.runner.services import Services
from omk_coding_agent.settings.files import ConfigError


class ProviderProbe(Record, frozen=True):
    provider: str
    level: int
    timeout_ms: int
    model: str | None
    probe_model: str | None


async def diagnose_provider(services: Services, probe: ProviderProbe) -> JsonObject:
    report: JsonObject = {"schemaVersion": 1, "command": "provider_doctor"}
    report |= {"provider": probe.provider, "level": probe.level}
    checks: list[Check] = []
    try:
        await _run_checks(services, probe, report, checks)
    except (ConfigError, Fault) as error:
        message = error.message if isinstance(error, Fault) else str(error)
        checks.append(Check("credentials" if checks else "configuration", "fail", message))
    report["costWarning"] = any(check.id == "probe" for check in checks)
    report["ok"] = all(check.status != "fail" for check in checks)
    report["checks"] = [to_wire(check) for check in checks]
    redacted: JsonObject = services.redactor.data(report)
    return redacted


async def _run_checks(
    services: Services, probe: ProviderProbe, report: JsonObject, checks: list[Check]
) -> None:
    models = services.models
    try:
        model_id = probe.model or probe.probe_model or models.default(probe.provider).id
    except ConfigError:
        model_id = "any"  # a local server has no default; an unknown provider fails below
    model = models.get(probe.provider, model_id)
    wire = wire_for(model, long_cache=False)
    url = Endpoint(model, Credentials()).url(wire)
    base_url = model.base_url.partition("?")[0].rstrip("/")  # a query may hold a key
    report |= {"api": model.api, "baseUrl": base_url, "model": model.id}
    checks.append(Check("configuration", "pass", f"{model.api} at {url.netloc}"))

    require_key(services, model)
    source = models.keys.source(model.provider)
    # Offline means that no key command runs either, since one may call a vault.
    goes_online = probe.level > 0 or probe.probe_model
    needs_values = goes_online or not models.keys.is_ready(model.provider)
    credentials = await models.keys.credentials(model) if needs_values else None
    checks.append(Check("credentials", "pass", f"From {source}." if source else "None is set."))
    if probe.level > 0:
        headers = Endpoint(model, credentials).headers(wire) | {"accept": "application/json"}
        checks += await _get_endpoints(model, url, headers, probe.timeout_ms)
    if probe.probe_model:
        probed = models.get(probe.provider, probe.probe_model)
        checks.append(await _one_token(services, probed, probe.timeout_ms))


async def _get_endpoints(
    model: Model, url: SplitResult, headers: dict[str, str], timeout_ms: int
) -> list[Check]:
    base, _, query = model.base_url.partition("?")
    base = base.rstrip("/")
    is_versioned = model.api != "anthropic-messages" or base.endswith("/v1")
    targets = {"base-url": base, "models": f"{base}{'' if is_versioned else '/v1'}/models"}
    is_local = url.hostname in ("localhost", "127.0.0.1", "::1")
    checks = []
    async with httpx2.AsyncClient(headers=headers, trust_env=not is_local, timeout=None) as client:
        for name, target in targets.items():
            try:
                with anyio.fail_after(timeout_ms / 1000):
                    async with client.stream("GET", f"{target}?{query}".rstrip("?")) as response:
                        checks.append(_judged(name, response.status_code))
            except (httpx2.HTTPError, TimeoutError) as error:
                checks.append(Check(name, "fail", str(error) or "It timed out.", "network"))
    return checks


def _judged(name: str, status: int) -> Check:
    category, message = _category(status), f"HTTP {status}"
    if category == "ok":
        return Check(name, "pass", message, category, status)
    # Many servers that work have nothing at their base URL, or list no models.
    is_harmless = category == "unsupported-endpoint" or (name, category) == ("base-url", "auth")
    return Check(name, "warn" if is_harmless else "fail", message, category, status)


def _category(status: int) -> Category:
    if status < 300:
        return "ok"
    if status in (401, 403):
        return "auth"
    return (
        "server" if status == 429 or (status >= 500 and status != 501) else "unsupported-endpoint"
    )


async def _one_token(services: Services, model: Model, timeout_ms: int) -> Check:
    credentials = await services.models.keys.credentials(model)
    request = Request(model, [UserMessage("Hi")], max_tokens=1, credentials=credentials)
    with anyio.move_on_after(timeout_ms / 1000):
        async with aclosing(services.provider.stream(request)) as events:
            async for event in events:
                if isinstance(event, ReplyError) and (failure := event.error.failure):
                    category = _category(failure.status) if failure.status else "network"
                    category = "auth" if failure.kind == "auth" else category
                    message = event.error.error_message or failure.kind
                    return Check("probe", "fail", message, category, failure.status)
        return Check("probe", "pass", f"{model.id} answered.", "ok")
    return Check("probe", "fail", "It timed out.", "network")
