import os
import shutil

import pytest

from okf_harness_core.guidance.clients import CLIENTS
from okfh_running import lay_example, okfh


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """A machine with Git and no agent client. `home / "bin"` is first on its PATH."""
    folder = tmp_path / "home"
    (folder / "bin").mkdir(parents=True)
    (folder / "bin" / "git").symlink_to(shutil.which("git"))
    for client in CLIENTS.values():
        monkeypatch.delenv(client.home_variable, raising=False)
    for name in ("XDG_CONFIG_HOME", "OKFH_PACKAGE_SOURCE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setenv("USERPROFILE", str(folder))
    monkeypatch.setenv("PATH", os.fspath(folder / "bin"))
    monkeypatch.chdir(tmp_path)
    return folder


@pytest.fixture(scope="session")
def _example(tmp_path_factory):
    root = tmp_path_factory.mktemp("example") / "wiki"
    assert okfh("init", root, "--name", "Larkhill", "--agents", "none").status == 0
    lay_example(root)
    assert okfh("checkpoint", "--judgment", "The handbook.", "--workspace", root).status == 0
    return root


@pytest.fixture
def wiki(_example, home, tmp_path, monkeypatch):
    """The example workspace, as the current folder."""
    root = shutil.copytree(_example, tmp_path / "wiki")
    monkeypatch.chdir(root)
    return root
