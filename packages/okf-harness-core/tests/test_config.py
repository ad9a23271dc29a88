"""Creating a workspace, reading its configuration and pinning its runtime."""

import json
import subprocess

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

import okf_harness_core
from okf_harness_core import VERSION, ConfigError, OkfError, Workspace
from okf_harness_core.config import parse_config
from okf_harness_core.scaffold import _contents

TEXT = _contents("Notes", "2026-01-31T09:30:00.000Z")["okfh.config.yaml"]
PIN = f"runtime:\n  version: {VERSION}\n"


def configured(root, text):
    (root / "okfh.config.yaml").write_bytes(text.encode())
    return Workspace(root)


def test_every_public_name_can_be_imported():
    assert all(getattr(okf_harness_core, name) for name in okf_harness_core.__all__)


@pytest.mark.parametrize(
    "name", ["@team/notes", "R&D: 2026", "& more", "C:\\notes\\(old)", "1984", '"<b>🙂" #1']
)
def test_a_name_that_yaml_finds_special_reads_back_exactly(tmp_path, name):
    workspace = Workspace.create(tmp_path / "w", name)
    assert workspace.status().name == name
    assert workspace.check().status == "ready"
    config = yaml.safe_load((workspace.root / "okfh.config.yaml").read_bytes())
    assert config["workspace"]["name"] == name
    assert workspace.read("index").data.outline[0].heading == name


@given(st.text(st.characters(categories=["L", "M", "N", "P", "S", "Zs", "Cf"]), min_size=1))
def test_any_printable_name_survives_the_config(tmp_path_factory, name):
    text = _contents(name, "now")["okfh.config.yaml"]
    assert parse_config(tmp_path_factory.getbasetemp(), text).name == name


def test_a_new_workspace_has_one_commit_and_nothing_uncommitted(tmp_path):
    made = Workspace(tmp_path).init("Notes", agents="codex,claude").data

    def git(*arguments):
        return subprocess.check_output(["git", "-C", tmp_path, *arguments], text=True)

    assert (made.agents.requested, made.lint.ok) == ("all", True)
    assert git("log", "--format=%an: %s") == "OKF Harness: OKF Harness workspace initialized\n"
    assert git("status", "--porcelain") == ""
    assert set(made.files) <= set(git("ls-files").splitlines())
    assert Workspace(tmp_path).check().okf_version == "0.3"


def test_init_refuses_a_place_that_is_taken(tmp_path):
    Workspace.create(tmp_path / "w", "Notes")
    for place, code in [
        ("w", "INIT_NOT_EMPTY"),
        (".", "INIT_NOT_EMPTY"),
        ("w/README.md", "INIT_NOT_DIRECTORY"),
        ("w/README.md/below", "INIT_NOT_DIRECTORY"),
        ("w/a/b", "INIT_NESTED_WORKSPACE"),
    ]:
        with pytest.raises(OkfError) as caught:
            Workspace.create(tmp_path / place, "Notes")
        assert caught.value.code == code


def test_a_failed_init_leaves_nothing_behind(tmp_path, monkeypatch):
    (tmp_path / "git").write_text("#!/bin/sh\nexit 3\n")
    (tmp_path / "git").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(OkfError) as caught:
        Workspace.create(tmp_path / "a/b", "Notes")
    assert caught.value.code == "RECOVERY_INIT_FAILED"
    assert not (tmp_path / "a").exists()


@pytest.mark.parametrize(
    ("old", "new", "paths"),
    [
        ("safety:", "extra: 1\nsafety:", ["<root>"]),
        ("  profile:", "  extra: 1\n  profile:", ["okf"]),
        ('"0.1"', '"0.2"', ["version"]),
        ('"Notes"', "1984", ["workspace.name"]),
        (VERSION, "1.0.0rc1", ["runtime.version"]),
        ("raw/", "../", ["paths.raw_inbox", "paths.raw_sources"]),
        ("raw/inbox", "C:/inbox", ["paths.raw_inbox"]),
        ("wiki_root: wiki", "wiki_root: kb", ["paths.wiki_root"]),
        (": 20", ": true", ["safety.max_files_changed_per_ingest"]),
        ("safety:", "agents: {tier1: {claude: true, codex: true}}\nsafety:", ["agents.tier2"]),
        ("safety:", "okf: again\nsafety:", ["<yaml>"]),
        (TEXT, "", ["<root>"]),
    ],
)
def test_each_problem_in_a_config_is_named_by_its_key(tmp_path, old, new, paths):
    with pytest.raises(ConfigError) as caught:
        configured(tmp_path, TEXT.replace(old, new)).config()
    assert [issue.path for issue in caught.value.issues] == paths


def test_a_config_reads_the_same_however_it_was_saved(tmp_path):
    plain = configured(tmp_path, TEXT).config()
    for text in ("\ufeff" + TEXT.replace("\n", "\r\n"), TEXT.replace('"0.1"', "0.1 # format")):
        assert configured(tmp_path, text).config() == plain


@pytest.mark.parametrize(
    "text",
    [
        "# Mine.\n" + TEXT.replace(PIN, "") + "# The end.",
        "\ufeff" + TEXT.replace(PIN, "").replace("\n", "\r\n"),
        "---\n" + TEXT.replace(PIN, "") + "...\n",
        json.dumps(yaml.safe_load(TEXT.replace(PIN, "")), default=str),
    ],
)
def test_a_pin_is_added_and_every_other_byte_is_kept(tmp_path, text):
    workspace = configured(tmp_path, text)
    assert workspace.adopt_runtime(dry_run=True).state == "would-record"
    assert workspace.adopt_runtime().state == "recorded"
    assert workspace.config().runtime_version == VERSION
    after = iter((tmp_path / "okfh.config.yaml").read_bytes().decode())
    assert all(character in after for character in text)


def test_only_an_upgrade_moves_a_pin_and_only_forward(tmp_path):
    old = "# Made with 0.8.1\n" + TEXT.replace(VERSION, "0.8.1")
    workspace = configured(tmp_path, old)
    assert workspace.adopt_runtime().state == "already-pinned"
    assert workspace.adopt_runtime(upgrade=True).previous == "0.8.1"
    assert (tmp_path / "okfh.config.yaml").read_text() == "# Made with 0.8.1\n" + TEXT
    newer = configured(tmp_path, TEXT.replace(VERSION, "10.0.0"))
    assert newer.adopt_runtime(upgrade=True).runtime.version == "10.0.0"
