import pytest

from omk_coding_agent.sessions import SessionStore


@pytest.fixture
def store(tmp_path):
    return SessionStore(tmp_path / "sessions", tmp_path / "project")


@pytest.fixture
def session(store):
    with store.create() as session:
        yield session
