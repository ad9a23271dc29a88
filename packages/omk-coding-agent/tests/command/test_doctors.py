import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest


def answering(rig, status, headers=()):
    """A server that answers every GET alike, and the paths that it was asked for."""
    paths = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            paths.append(self.path)
            self.send_response(status)
            for header in headers:
                self.send_header(*header)
            self.end_headers()

        def log_message(self, *_):
            pass

    server = rig.enter_context(HTTPServer(("127.0.0.1", 0), Handler))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    rig.callback(server.shutdown)
    rig.provider("mock", f"http://127.0.0.1:{server.server_port}/v1")
    return paths


def provider_doctor(rig, *arguments):
    done = rig.run("provider", "doctor", *arguments)
    assert "test-key" not in done.stdout + done.stderr
    return done.returncode, json.loads(done.stdout)


def test_level_0_sends_nothing(rig):
    paths = answering(rig, 200)
    assert provider_doctor(rig, "mock")[0] == 0
    assert paths == []


@pytest.mark.parametrize(
    ("status", "category", "code"),
    [(200, "ok", 0), (401, "auth", 1), (302, "unsupported-endpoint", 0), (503, "server", 1)],
)
def test_level_1_gets_two_addresses_and_follows_no_redirect(rig, status, category, code):
    paths = answering(rig, status, [("Location", "/elsewhere")])
    exit_code, report = provider_doctor(rig, "mock", "--level", 1)
    assert (exit_code, report["checks"][-1]["category"]) == (code, category)
    assert paths == ["/v1", "/v1/models"]


def test_a_probe_asks_for_one_token_and_warns_of_its_cost(rig):
    server = rig.serve([{"text": "H", "finish_reason": "length"}])
    exit_code, report = provider_doctor(rig, "mock", "--probe-model", "scripted")
    assert (exit_code, report["costWarning"]) == (0, True)
    assert server.requests[0].body["max_tokens"] == 1


@pytest.mark.parametrize(
    ("provider", "complaint"), [("openai", "OPENAI_API_KEY"), ("x", "Unknown")]
)
def test_a_missing_key_or_provider_fails(rig, provider, complaint):
    exit_code, report = provider_doctor(rig, provider)
    assert exit_code == 1
    assert complaint in report["checks"][-1]["message"]


def test_the_doctor_passes_a_sound_set_up_and_names_a_broken_one(rig):
    done = rig.run("doctor")
    assert done.returncode == 0
    assert "mock/scripted" in done.stdout
    rig.settings(retry={"maxRetries": "many"})
    done = rig.run("doctor", "--json")
    assert done.returncode == 1
    assert "retry.maxRetries" in json.loads(done.stdout)["checks"][-1]["message"]
