"""The launcher and the runtime pin."""

import json
import subprocess
import sys

import pytest

from okf_harness_core import VERSION
from okfh_running import okfh, run


def pin(root, version):
    config = root / "okfh.config.yaml"
    block = f"runtime:\n  version: {version}\n" if version else ""
    config.write_text(config.read_text().replace(f"runtime:\n  version: {VERSION}\n", block))


@pytest.fixture
def uvx(home):
    """A stand-in that records how it was run, and where."""
    script = home / "bin/uvx"
    script.write_text(
        f"#!{sys.executable}\nimport json, os, sys\n"
        f"json.dump([os.getcwd(), *sys.argv[1:]], open({str(home / 'call')!r}, 'w'))\n"
        "sys.exit(0 if sys.argv[-1] == '--version' else 7)\n"
    )
    script.chmod(0o755)
    return lambda: json.loads((home / "call").read_text())


@pytest.mark.parametrize("version", [VERSION, "0.8.1", f"{VERSION}-rc.1"])
def test_a_pin_at_or_below_ours_runs_in_place_and_in_the_workspace(wiki, monkeypatch, version):
    pin(wiki, version)
    monkeypatch.chdir(wiki.parent)
    result = okfh("launch", "--workspace", wiki / "raw", "--", "source", "list")
    assert (result.envelope["command"], len(result.data["sources"])) == ("source list", 1)
    assert okfh("launch", "--workspace", wiki, "source", "add").status == 2


def test_a_newer_pin_is_refused_without_running_uvx(wiki, uvx, home):
    pin(wiki, "0.100.0")
    assert run("launch", "--json", "status").failure == ("RUNTIME_PIN_UNAVAILABLE", 1)
    assert not (home / "call").exists()


def test_a_missing_pin_comes_with_the_command_that_records_it(wiki):
    pin(wiki, None)
    data = okfh("launch", "status").envelope["data"]
    assert data["outcome"] == "RUNTIME_PIN_MISSING"
    subprocess.run([data["adoptCommand"]["command"], *data["adoptCommand"]["args"]], check=True)
    assert okfh("launch", "status").status == 0


def test_the_launchers_own_failures_repeat_their_code_as_the_outcome(wiki, home):
    missing = okfh("launch", "--workspace", home, "status").envelope
    assert missing["data"] == {"outcome": "WORKSPACE_NOT_FOUND", "startDir": str(home)}
    pin(wiki, "latest")
    invalid = okfh("launch", "status").envelope
    assert (invalid["command"], invalid["data"]["outcome"]) == ("launch", "CONFIG_INVALID")
    assert invalid["data"]["issues"][0]["path"] == "runtime.version"


@pytest.mark.parametrize(
    ("source", "address"),
    [
        ("/wheels", "/wheels/okf_harness_{}-2.0.0-py3-none-any.whl"),
        (
            "git+file:///repo",
            "okf-harness-{0} @ git+file:///repo@v2.0.0#subdirectory=packages/okf-harness-{0}",
        ),
    ],
)
def test_with_a_source_both_packages_are_run_by_address(wiki, uvx, monkeypatch, source, address):
    pin(wiki, "2.0.0")
    monkeypatch.setenv("OKFH_PACKAGE_SOURCE", source)
    assert run("launch", "--", "status").status == 7
    packages = ["--from", address.format("cli"), "--with", address.format("core")]
    assert uvx() == [str(wiki), "--quiet", *packages, "okfh", "status"]


def test_a_workspace_cannot_supply_its_own_runtime(wiki, uvx, monkeypatch):
    pin(wiki, "2.0.0")
    for source in ("wheels", str(wiki / "wheels")):
        monkeypatch.setenv("OKFH_PACKAGE_SOURCE", source)
        assert okfh("launch", "status").failure == ("RUNTIME_SOURCE_INVALID", 1)


def test_a_runtime_that_cannot_start_is_reported_with_what_was_tried(wiki, monkeypatch):
    pin(wiki, "2.0.0")
    monkeypatch.setenv("OKFH_PACKAGE_SOURCE", "/wheels")
    result = okfh("launch", "status")
    assert result.failure == ("RUNTIME_EXECUTION_FAILED", 1)
    assert result.envelope["data"]["attemptedInvocation"]["command"] == "uvx"
    assert "uvx" in result.envelope["error"]["details"]["cause"]
