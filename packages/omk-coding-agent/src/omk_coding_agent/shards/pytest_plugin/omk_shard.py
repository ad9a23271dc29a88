"""The pytest plugin that keeps one shard's tests. It runs in the project's own Python, so it
imports only the standard library, and its folder, which goes on that path, holds nothing else."""

from __future__ import annotations

import zlib
from collections import Counter
from typing import Any

_NO_TESTS_COLLECTED = 5
_others_have_tests = False
_collection = ""


def pytest_addoption(parser: Any) -> None:
    parser.addoption("--omk-shard", help="run only part I of N of the tests, given as I/N")


def pytest_collection_modifyitems(config: Any, items: list[Any]) -> None:
    """Deals the tests out by sorted id, which every shard sees alike even if they are shuffled."""
    global _others_have_tests, _collection
    number, count = map(int, config.getoption("omk_shard").split("/"))
    ordered = sorted(items, key=lambda item: item.nodeid)
    _collection = f"{zlib.crc32(ascii([item.nodeid for item in ordered]).encode()):08x}"
    hands: list[list[Any]] = [[] for _ in range(count)]
    for group in sorted(_groups(ordered, len(items) / count / 2), key=len, reverse=True):
        min(hands, key=len).extend(group)
    own = set(hands[number - 1])
    others = [item for item in items if item not in own]
    items[:] = [item for item in items if item in own]
    _others_have_tests = bool(others)
    config.hook.pytest_deselected(items=others)


# As `pytest.hookimpl(trylast=True)` would: -k and -m select first.
vars(pytest_collection_modifyitems)["pytest_impl"] = {"trylast": True}


def _groups(items: list[Any], largest: float) -> list[list[Any]]:
    """Tests that share a module's or a class's fixture stay together, so that it is set up once,
    unless they are so many that the shards would be uneven."""
    owners = {item: _fixture_owner(item) for item in items}
    sizes = Counter(owners.values())
    groups: dict[object, list[Any]] = {}
    for item, owner in owners.items():
        groups.setdefault(owner if owner and sizes[owner] <= largest else item, []).append(item)
    return list(groups.values())


def _fixture_owner(item: Any) -> str:
    """The id of the module or class. pytest has no public way to ask for a test's fixtures."""
    fixtures = getattr(getattr(item, "_fixtureinfo", None), "name2fixturedefs", {})
    scopes = {
        definitions[-1].scope
        for name, definitions in fixtures.items()
        if definitions and (not name.startswith("_unittest_setUpClass") or _sets_up_class(item))
    }
    if "module" in scopes:
        return str(item.nodeid.partition("::")[0])
    return str(item.parent.nodeid) if "class" in scopes and getattr(item, "cls", None) else ""


def _sets_up_class(item: Any) -> bool:
    """pytest gives every `unittest` class a fixture, whether or not it has anything to set up."""
    return getattr(item.cls.setUpClass, "__module__", "") != "unittest.case"


def pytest_terminal_summary(terminalreporter: Any) -> None:
    """omk compares these: shards that saw different tests may have left some out."""
    if _collection:
        terminalreporter.write_line(f"omk-shard collection {_collection}")


def pytest_sessionfinish(session: Any) -> None:
    if session.exitstatus == _NO_TESTS_COLLECTED and _others_have_tests:
        session.exitstatus = 0
