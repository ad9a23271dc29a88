import os

import pytest

from omk_rig import Rig


@pytest.fixture
def rig(tmp_path, monkeypatch):
    with Rig(tmp_path) as made:
        for name in os.environ:
            if name.startswith("OMK_") or name.endswith(("_API_KEY", "_TOKEN")):
                monkeypatch.delenv(name)
        monkeypatch.setenv("HOME", str(made.home))
        yield made
