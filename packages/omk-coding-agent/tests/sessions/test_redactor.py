import argparse
import inspect
import secrets
import shlex
import tokenize

import pytest

from omk_coding_agent.redactor import MARK, Redactor, secret_values

RANDOM = "Zx81Qm4Lp0Vt7Rw2Ny5Kc9Hd3Fb6Js1Ga8Ue"
redact = Redactor().text


@pytest.mark.parametrize(
    "key",
    [
        *(prefix + RANDOM for prefix in "sk- sk-ant-api03- sk_live_ AIza ghp_ github_pat_".split()),
        *(prefix + RANDOM for prefix in "xoxb- glpat- hf_ npm_ gsk_ xai- nvapi-".split()),
        "AKIA" + RANDOM[:16].upper(),
        f"eyJ{RANDOM}.eyJ{RANDOM}.{RANDOM}",
    ],
)
def test_a_key_of_a_known_shape_goes_wherever_it_stands(key):
    assert redact(f"use {key}, or '{key}' or a\\n{key}") == f"use {MARK}, or '{MARK}' or a\\n{MARK}"


@pytest.mark.parametrize(
    ("template", "secret"),
    [
        ("postgres://admin:{}@db.example/app", "p@ss:word"),
        ("redis://:{}@cache", "hunter"),
        ("https://{}@git.example/repo", RANDOM),
        ("GET /v1/models?alt=sse&key={}&x=1", RANDOM),
        ("https://a.example/?access_token={}", "abcdefghij"),
        ("curl -H 'Authorization: Bearer {}' x", "abcdefghij"),
        ('"authorization": "Basic {}"', "dXNlcjpwYXNz"),
        ("x-api-key: {}", RANDOM),
        ("Cookie: {}\nHost: a", "sid=abc; theme=dark"),
        ("export DB_PASSWORD={}", "correcthorse"),
        ("AWS_SECRET_ACCESS_KEY={}\n", f"wJal/{RANDOM}"),
        ("deploy --api-token={} --fast", "abcdefgh"),
        ("login --password {} now", "hunter2"),
        ('password = "{}"', "correcthorse"),
        ('{{\\"apiKey\\": \\"{}\\"}}', RANDOM),
        ("client_secret: {}", RANDOM),
        ("-----BEGIN RSA PRIVATE KEY-----\n{}-----END RSA PRIVATE KEY-----", f"{RANDOM}\nab==\n"),
        ("-----BEGIN PRIVATE KEY-----\n{}\n[cut short]", f"{RANDOM}\n{RANDOM}"),
    ],
)
def test_a_credential_goes_and_its_surroundings_stay(template, secret):
    assert redact(template.format(secret)) == template.format(MARK)
    assert redact(template.format(MARK)) == template.format(MARK)


@pytest.mark.parametrize(
    "code",
    [
        "token = get_token(user)",
        "password: str",
        "password: required",
        "def login(password: str | None = None, api_key=api_key): ...",
        "secret = sha256(data)",
        "token = base64encode(data)",
        "token = self.oauth2_token",
        "token = tokens2[0]",
        "private_key: Ed25519PrivateKey | None",
        "environment = dict(API_KEY=api_key, TOKEN=lookup(name))",
        "max_token = 100000000",
        'api_key = os.environ["OPENAI_API_KEY"]',
        '"apiKey": "OPENAI_API_KEY"',
        '"apiKey": "${LOCAL_KEY}"',
        'token = "identifier"',
        'password = "********"',
        "API_KEY=$OPENAI_API_KEY",
        "SSH_KEY=/home/me/.ssh/id",
        'headers = {"Authorization": f"Bearer {token}"}',
        "Authorization: Bearer YOUR_API_KEY",
        'f"postgres://{user}:{password}@{host}"',
        "http://localhost:8080/a@b",
        "ssh://git@example.com:22/repo",
        "pass --token followed by its value",
        "run_tests --password=$PASSWORD",
        "task-scheduler-configuration-2024 and sk-learn-compatible-estimators",
        "commit 3b18e512dba79e4c8300dd08aeb37f8e728b8dad",
        'if line == "-----BEGIN PRIVATE KEY-----": start()',
    ],
)
def test_ordinary_code_is_left_alone(code):
    assert redact(code) == code


@pytest.mark.parametrize("module", [tokenize, shlex, secrets, argparse])
def test_real_source_about_tokens_is_left_alone(module):
    source = inspect.getsource(module)
    assert redact(source) == source


def test_a_known_value_goes_whatever_it_looks_like():
    environment = {
        "MY_TOKEN": "plain words/",
        "A_KEY": "1",
        "SSH_KEY": "/a/long/path",
        "X": "y" * 9,
    }
    redactor = Redactor(secret_values(environment))
    assert redactor.text("plain words/ plain%20words%2F 1 /a/long/path yyyyyyyyy") == (
        f"{MARK} {MARK} 1 /a/long/path yyyyyyyyy"
    )


def test_data_is_redacted_in_the_light_of_its_keys():
    data = {"password": "correcthorse", "token": "name", "list": [f"sk-{RANDOM}", 3, None]}
    assert Redactor().data(data) == {"password": MARK, "token": "name", "list": [MARK, 3, None]}


@pytest.mark.parametrize(
    "unit",
    ["a", "-", "--a", "eyJ", "sk-", "://", "://a:", "?token", "token=", "token='", "TOKEN=", " "],
)
def test_a_long_run_of_near_misses_is_got_through(unit):
    # At this length a quadratic pattern would run into the suite's time limit.
    assert redact("key " + unit * (1_200_000 // len(unit)) + "(").startswith("key ")
