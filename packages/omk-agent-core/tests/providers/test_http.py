import shutil
import ssl
import subprocess

import anyio
import pytest
from msgspec.structs import replace

from omk_agent_core.messages import UserMessage
from omk_agent_core.models import Credentials, Request
from omk_agent_core.providers import PROVIDERS, HttpProvider, RetryPolicy, get_model, reader
from omk_agent_core.reply_events import ReplyStart, TextDelta, ToolCallEnd
from provider_servers import (
    ANTHROPIC,
    APIS,
    CHAT,
    GEMINI,
    RESPONSES,
    Served,
    Server,
    ask,
    chunk,
    error,
    events_of,
    model_for,
    reply,
    reply_events,
    sse,
)

pytestmark = pytest.mark.anyio

KEY = "sk-0123456789abcdef"
CREDENTIALS = Credentials(KEY, source="auth.json")
HELLO = reply(CHAT, "Hello")
HALF = sse(chunk(content="Half"))


@pytest.mark.parametrize(
    ("api", "base", "path", "header"),
    [
        (CHAT, "/v1/", "/v1/chat/completions", "authorization"),
        (RESPONSES, "/v1?api-version=1", "/v1/responses?api-version=1", "authorization"),
        (ANTHROPIC, "", "/v1/messages", "x-api-key"),
        (ANTHROPIC, "/v1", "/v1/messages", "x-api-key"),
        (GEMINI, "", "/v1beta/models/a%2Fb%3F:streamGenerateContent?alt=sse", "x-goog-api-key"),
    ],
)
async def test_the_key_travels_in_one_header_to_the_apis_path(provider, api, base, path, header):
    with Server(reply(api, "Hello")) as server:
        model = model_for(api, server.url + base, id="a/b?")
        message = await ask(provider, model, credentials=Credentials(KEY + "\n", {"X-Team": "t"}))
    (request,) = server.requests
    assert (message.text, request.path, request.headers["x-team"]) == ("Hello", path, "t")
    assert [name for name, value in request.headers.items() if KEY in value] == [header]


async def test_a_users_betas_are_added_to_ours(provider):
    with Server(reply(ANTHROPIC, "Hello")) as server:
        model = model_for(ANTHROPIC, server.url, id="claude-opus-5-6")
        await ask(provider, model, credentials=Credentials(KEY, {"Anthropic-Beta": "mine"}))
    assert server.requests[0].headers["anthropic-beta"].startswith("mine,thinking-binding")


async def test_a_providers_variable_is_sent_to_its_own_server_only(provider, monkeypatch):
    monkeypatch.delenv("GROQ_API_KEY", raising=False)
    with Server(HELLO) as home, Server(HELLO) as elsewhere:
        monkeypatch.setitem(PROVIDERS, "groq", replace(PROVIDERS["groq"], base_url=home.url))
        model = get_model("groq/unlisted")
        assert "Set GROQ_API_KEY" in (await ask(provider, model)).error_message
        monkeypatch.setenv("GROQ_API_KEY", KEY)
        await ask(provider, model)
        await ask(provider, replace(model, base_url=elsewhere.url))
    assert [request.headers["authorization"] for request in home.requests] == [f"Bearer {KEY}"]
    assert "authorization" not in elsewhere.requests[0].headers


async def test_a_redirect_is_not_followed(provider):
    with Server(HELLO) as other, Server(Served(b"", 307, {"Location": other.url})) as server:
        message = await ask(provider, model_for(CHAT, server.url), credentials=CREDENTIALS)
    assert "redirect" in message.error_message
    assert (len(server.requests), other.requests) == (1, [])


async def test_a_refused_key_is_named_by_its_source_and_never_shown(provider):
    with Server(error(401, f"Bad key {KEY}")) as server:
        model = model_for(CHAT, server.url)
        message = await ask(provider, model, credentials=CREDENTIALS)
        in_header = Credentials(headers={"Authorization": f"Bearer {KEY}"})
        broken = [Credentials(f"{KEY}\nX: y"), Credentials(headers={"A": f"{KEY}\nX: y"})]
        others = [await ask(provider, model, credentials=c) for c in (in_header, *broken)]
    expected = "test (HTTP 401): Bad key [hidden] (The key came from auth.json.)"
    assert message.error_message == expected
    assert KEY not in repr([others, Request(model, [], credentials=CREDENTIALS)])
    assert len(server.requests) == 2


@pytest.mark.parametrize(
    ("changes", "why"),
    [
        ({"base_url": "127.0.0.1:1/v1"}, "http:// or https://"),
        ({"base_url": "http://127.0.0.1:port"}, "http:// or https://"),
        ({"base_url": f"http://me:{KEY}@127.0.0.1:1"}, "into a header"),
        ({"api": "smoke-signals"}, "Unknown API"),
        ({"compat": {"maxTokensField": 3}}, "maxTokensField"),
    ],
)
async def test_a_bad_model_setting_is_a_failure_that_names_it(provider, changes, why):
    message = await ask(provider, replace(model_for(CHAT), **changes))
    assert message.failure.kind == "invalid_request"
    assert why in message.error_message
    assert KEY not in message.error_message


async def test_a_transient_failure_before_any_content_is_retried_unseen(provider):
    overloaded = sse({"error": {"type": "overloaded_error"}})
    with Server(error(429, "wait", {"retry-after-ms": "5"}), overloaded, HELLO) as server:
        events = await events_of(provider, model_for(CHAT, server.url))
    assert events[-1].message.text == "Hello"
    assert events.count(ReplyStart()) == 1
    assert len({request.raw for request in server.requests}) == 1


async def test_a_long_requested_wait_is_reported_and_not_waited_for(provider):
    with Server(error(429, "slow down", {"retry-after": "900"})) as server:
        message = await ask(provider, model_for(CHAT, server.url))
    assert "Retry after 900 s" in message.error_message
    assert (message.failure.retry_after_ms, len(server.requests)) == (900_000, 1)


async def test_a_proxys_error_page_is_kept_as_a_bounded_excerpt(provider):
    with Server(Served(b"<h1>Bad\n gateway</h1>" + b"x" * 200_000, 502)) as server:
        message = await ask(provider, model_for(CHAT, server.url))
    assert message.error_message.startswith("test (HTTP 502): <h1>Bad gateway")
    assert len(message.error_message) < 2100


async def test_a_server_that_is_not_running_is_a_network_failure(provider):
    with Server() as server:
        model = model_for(CHAT, server.url)
    message = await ask(provider, model)
    assert (message.failure.kind, message.failure.retryable) == ("network", True)
    assert server.url.removeprefix("http://") in message.error_message


@pytest.mark.parametrize("limit", ["idle_timeout_ms", "timeout_ms"])
async def test_a_silent_stream_times_out_and_is_retried_a_bounded_number_of_times(limit):
    provider = HttpProvider(retry=RetryPolicy(1, base_delay_ms=1), **{limit: 250})
    with Server(Served(then="hang")) as server:
        message = await ask(provider, model_for(CHAT, server.url))
    await provider.aclose()
    assert "timed out" in message.error_message.lower()
    assert (message.failure.retryable, len(server.requests)) == (True, 2)


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("then", ["end", "cut"])
async def test_a_partial_reply_is_a_retryable_failure_and_never_complete(provider, api, then):
    with Server(Served(sse(*reply_events(api, "Half a reply")[:2]), then=then)) as server:
        message = await ask(provider, model_for(api, server.url))
    assert (message.stop_reason, message.failure.retryable) == ("error", True)
    assert len(server.requests) == 1


@pytest.mark.parametrize("served", [Served(HELLO, then="hang"), Served(HELLO[:-20], then="cut")])
async def test_a_finished_reply_survives_what_happens_to_the_connection(provider, served):
    with Server(served) as server:
        message = await ask(provider, model_for(CHAT, server.url))
    assert (message.stop_reason, message.text) == ("stop", "Hello")


@pytest.mark.parametrize("how", ["cancel", "close"])
async def test_leaving_a_silent_stream_drops_its_connection_at_once(provider, how):
    with Server(Served(HALF, then="hang"), HELLO) as server:
        model = model_for(CHAT, server.url)
        stream = provider.stream(Request(model, [UserMessage("hi")]))
        with anyio.CancelScope() as scope:
            async for event in stream:
                if isinstance(event, TextDelta):
                    scope.cancel() if how == "cancel" else await stream.aclose()
        assert await anyio.to_thread.run_sync(server.abandoned.wait, 30)
        assert (await ask(provider, model)).text == "Hello"


async def test_a_wait_between_retries_can_be_cancelled(provider):
    async def on_response(status, headers):
        scope.deadline = anyio.current_time() + 0.05

    with Server(error(429, "x", {"retry-after": "119"})) as server, anyio.CancelScope() as scope:
        await ask(provider, model_for(CHAT, server.url), on_response=on_response)
    assert (scope.cancelled_caught, len(server.requests)) == (True, 1)


async def test_a_chat_call_ends_while_the_reply_is_still_open(provider):
    opening = reply_events(CHAT, calls=[("a", "read", '{"path": "x"}')])[:-3]
    with Server(Served(sse(*opening), then="hang")) as server:
        stream = provider.stream(Request(model_for(CHAT, server.url), [UserMessage("hi")]))
        ended = await anext(event async for event in stream if isinstance(event, ToolCallEnd))
        await stream.aclose()
    assert ended.tool_call.arguments == {"path": "x"}


async def test_a_large_event_arrives_but_an_endless_reply_is_stopped(provider, monkeypatch):
    with Server(sse(chunk("stop", content="x" * 300_000))) as server:
        model = model_for(CHAT, server.url)
        assert len((await ask(provider, model)).text) == 300_000
        monkeypatch.setattr(reader, "MAX_RESPONSE_BYTES", 100_000)
        assert "larger than" in (await ask(provider, model)).error_message


async def test_hooks_see_the_exchange_and_their_errors_become_failures(provider):
    seen = []

    async def on_payload(body):
        return body | {"seed": 7}

    async def on_response(status, headers):
        seen.append((status, headers["x-id"]))

    async def broken(*arguments):
        raise RuntimeError("oops")

    with Server(Served(HELLO, headers={"X-Id": "1"})) as server:
        model = model_for(CHAT, server.url)
        await ask(provider, model, on_payload=on_payload, on_response=on_response)
        for hook in ("on_payload", "on_response"):
            assert hook in (await ask(provider, model, **{hook: broken})).error_message
    assert (server.requests[0].body["seed"], seen) == (7, [(200, "1")])


async def test_conversations_share_a_provider_at_the_same_time(provider):
    async def converse(name):
        messages = [UserMessage(name)]
        for _ in range(3):
            messages += [await ask(provider, model, messages), UserMessage(name)]
        last_replies[name] = messages[-2].text

    def echo(request):
        return reply(CHAT, "".join(m["content"] for m in request.body["messages"][::2]))

    last_replies = {}
    with Server(echo) as server:
        model = model_for(CHAT, server.url)
        async with anyio.create_task_group() as group:
            for name in "abcd":
                group.start_soon(converse, name)
    assert last_replies == {name: name * 3 for name in "abcd"}


def test_a_provider_outlives_an_event_loop():
    provider = HttpProvider(retry=None)
    with Server(HELLO) as server:
        for _ in range(2):
            assert anyio.run(ask, provider, model_for(CHAT, server.url)).text == "Hello"


async def test_plain_http_builds_no_tls_context(provider, monkeypatch):
    monkeypatch.setattr(ssl.SSLContext, "__new__", None)
    with Server(HELLO) as server:
        assert (await ask(provider, model_for(CHAT, server.url))).text == "Hello"


async def test_the_environments_proxy_is_used_except_for_this_machine(provider, monkeypatch):
    with Server(HELLO) as proxy, Server(HELLO) as local:
        monkeypatch.setenv("http_proxy", proxy.url.replace("//", "//me:secret@"))
        monkeypatch.setenv("no_proxy", "")
        await ask(provider, model_for(CHAT, "http://model.invalid/v1"))
        await ask(provider, model_for(CHAT, local.url))
    (request,) = proxy.requests
    assert request.path == "http://model.invalid/v1/chat/completions"
    assert request.headers["proxy-authorization"] == "Basic bWU6c2VjcmV0"
    assert len(local.requests) == 1


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
async def test_https_checks_the_servers_certificate(provider, tmp_path, monkeypatch):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    command = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test"
    files = ["-addext", "subjectAltName=IP:127.0.0.1", "-out", certificate, "-keyout", key]
    subprocess.run([*command.split(), *files], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    server = Server(HELLO)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    with server:
        model = model_for(CHAT, server.url.replace("http", "https"))
        message = await ask(provider, model, credentials=CREDENTIALS)
        assert "not trusted" in message.error_message
        assert (message.failure.retryable, server.requests) == (False, [])
        await provider.aclose()
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        assert (await ask(provider, model)).text == "Hello"
