import os

import pytest

from shell_rig import Rig


@pytest.fixture
def backend():
    """No sandbox, unless the test is parametrized with one."""


@pytest.fixture
async def rig(tmp_path_factory, monkeypatch, backend):
    rig = Rig(tmp_path_factory.mktemp("s").resolve(), backend)  # short, for the sockets' sake
    monkeypatch.setenv("HOME", str(rig.home))
    for name in [name for name in os.environ if name.startswith(("GIT_", "XDG_"))]:
        monkeypatch.delenv(name)
    yield rig
    for shell in rig.shells:
        await shell.aclose()
