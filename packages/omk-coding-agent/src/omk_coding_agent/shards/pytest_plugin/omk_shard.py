"""The pytest plugin that keeps one shard's tests. It runs in the project's own Python, so it
imports nothing, and its folder, which goes on that Python's path, holds nothing else."""

from __future__ import annotations

from typing import Any

_NO_TESTS_COLLECTED = 5
_others_have_tests = False


def pytest_addoption(parser: Any) -> None:
    parser.addoption("--omk-shard", help="run only part I of N of the tests, given as I/N")


def pytest_collection_modifyitems(config: Any, items: list[Any]) -> None:
    """Deals the tests out by sorted id, which every shard sees alike even if they are shuffled."""
    global _others_have_tests
    number, count = map(int, config.getoption("omk_shard").split("/"))
    own = set(sorted(items, key=lambda item: item.nodeid)[number - 1 :: count])
    others = [item for item in items if item not in own]
    items[:] = [item for item in items if item in own]
    _others_have_tests = bool(others)
    config.hook.pytest_deselected(items=others)


# As `pytest.hookimpl(trylast=True)` would: -k and -m select first.
vars(pytest_collection_modifyitems)["pytest_impl"] = {"trylast": True}


def pytest_sessionfinish(session: Any) -> None:
    if session.exitstatus == _NO_TESTS_COLLECTED and _others_have_tests:
        session.exitstatus = 0
