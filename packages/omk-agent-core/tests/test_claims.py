import os

import pytest

from omk_agent_core import READS_ANYTHING, Claim, reads, resolve_claims, resolve_path, writes
from omk_agent_core.scheduling import conflicts
from scripted_agent import fake


@pytest.mark.parametrize(
    "written",
    ["a b", "./a b", "x/../a b", "@a b", "~/a b", "@~/a b", "/{cwd}/a b", "//{cwd}//a b/", "{url}"],
)
def test_every_spelling_of_a_path_resolves_and_claims_alike(written, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    written = written.format(cwd=tmp_path, url=(tmp_path / "a b").as_uri())
    assert resolve_path(written, tmp_path) == tmp_path / "a b"
    [claim] = resolve_claims(fake("write"), {"path": written}, tmp_path)
    assert (claim.key, claim.access) == (str(tmp_path / "a b"), "write")


def test_a_name_that_really_starts_with_an_at_sign_keeps_it(tmp_path):
    (tmp_path / "@types").mkdir()
    assert resolve_path("@types/node", tmp_path) == tmp_path / "@types" / "node"
    assert resolve_path("./@new", tmp_path) == tmp_path / "@new"


@pytest.mark.parametrize("written", ["", "  ", "a\0b", "file://elsewhere/a"])
def test_text_that_names_no_local_path_is_refused_and_claims_everything(written, tmp_path):
    with pytest.raises(ValueError, match=r"empty|NUL|another machine"):
        resolve_path(written, tmp_path)
    assert resolve_claims(fake("read"), {"path": written}, tmp_path) == "exclusive"


@pytest.mark.parametrize(
    ("alias", "target"),
    [("soft", "real/a"), ("hard", "real/a"), ("folder/new", "real/new"), ("dangling", "real/b")],
)
def test_a_link_conflicts_with_what_it_names(alias, target, tmp_path):
    (tmp_path / "real").mkdir()
    (tmp_path / "real/a").touch()
    os.link(tmp_path / "real/a", tmp_path / "hard")
    for link, to in [("soft", "real/a"), ("folder", "real"), ("dangling", "real/b")]:
        (tmp_path / link).symlink_to(to)

    def write(path):
        return resolve_claims(fake("write"), {"path": path}, tmp_path)

    assert conflicts(write(alias), write(target))
    assert not conflicts(write(alias), write("real/other"))


def test_a_loop_of_links_is_exclusive(tmp_path):
    (tmp_path / "loop").symlink_to("loop")
    assert resolve_claims(fake("read"), {"path": "loop"}, tmp_path) == "exclusive"


@pytest.mark.parametrize("args", [{}, {"path": " "}])
@pytest.mark.parametrize("name", ["grep", "find", "ls"])
def test_a_search_with_no_path_reads_the_working_folder(name, args, tmp_path):
    [claim] = resolve_claims(fake(name), args, tmp_path)
    assert (claim.key, claim.access) == (str(tmp_path), "read")


def declaring(claims, name="mine", **fields):
    return fake(name, resource_claims=lambda args, cwd: claims, **fields)


@pytest.mark.parametrize(
    "tool",
    [
        fake("bash", execution_mode="parallel"),
        fake("clarify"),
        fake("read"),
        fake("anything"),
        fake("mine", resource_claims=lambda args, cwd: 1 / 0),
        declaring([]),
        declaring(None),
        declaring("exclusive"),
        declaring([reads("a"), "b"]),
        declaring([Claim("disk", "a", "read")]),
        declaring([Claim("session", "", "read")]),
        declaring([reads("a"), Claim("session", "s", "exclusive")]),
        declaring([reads("a")], execution_mode="sequential"),
    ],
)
def test_whatever_is_in_doubt_is_exclusive(tool, tmp_path):
    assert resolve_claims(tool, {}, tmp_path) == "exclusive"


def test_declared_claims_beat_the_name_and_are_resolved(tmp_path):
    session = Claim("session", "todo", "write")
    path, other = resolve_claims(declaring([writes("@a"), session], "bash"), {}, tmp_path)
    assert (path.key, other) == (str(tmp_path / "a"), session)


def test_a_parallel_tool_claims_nothing_unless_claims_are_strict(tmp_path):
    tool = fake("mine", execution_mode="parallel")
    assert resolve_claims(tool, {}, tmp_path) == []
    assert resolve_claims(tool, {}, tmp_path, strict=True) == "exclusive"


def test_a_side_effect_free_tool_with_no_claims_may_read_anything(tmp_path):
    assert resolve_claims(fake("mine", side_effect_free=True), {}, tmp_path) == [READS_ANYTHING]
