import os

import anyio
import pytest

from file_desk import git, put
from omk_agent_core.tools import ToolError
from omk_coding_agent.tools.files import ripgrep
from omk_coding_agent.tools.files.globs import Glob

pytestmark = pytest.mark.anyio


async def test_grep_gives_sorted_lines_that_read_can_follow(desk, monkeypatch):
    monkeypatch.setenv("PATH", "")
    desk.put("src/b.py", "x\r\nNeedle\r\ny\r\n")
    desk.put("src/a.py", "needle(\n")
    desk.put("src/-", "needle\n")
    desk.put("src/blob", b"\0needle")
    assert await desk.call("grep", pattern="needle", path="src", ignoreCase=True) == (
        "src/-:1: needle\nsrc/a.py:1: needle(\nsrc/b.py:2: Needle"
    )
    assert await desk.call("grep", pattern="Needle$", path="src/b.py", context=1) == (
        "src/b.py-1- x\nsrc/b.py:2: Needle\nsrc/b.py-3- y"
    )
    assert await desk.call("grep", pattern="e(", literal=True) == "src/a.py:1: needle("
    assert await desk.call("grep", pattern="needle", glob="!*.py") == "src/-:1: needle"
    assert await desk.call("grep", pattern="--files") == "No matches."
    with pytest.raises(ToolError, match="unclosed group"):
        await desk.call("grep", pattern="e(")


@pytest.mark.parametrize("repository", [False, True])
async def test_ignore_files_hold_with_or_without_a_repository_and_whatever_the_glob(
    desk, repository
):
    if repository:
        git(desk.root, "init", "-q")
        put(desk.root.parent, ".gitignore", "*")
    desk.put(".gitignore", "build/\ngenerated.py\n")
    for name in ("build/a.py", "src/generated.py", "src/a.py", ".github/b.py"):
        desk.put(name, "ref")
    assert await desk.call("find", pattern="*.py") == ".github/b.py\nsrc/a.py"
    assert await desk.call("find", pattern="*", path="src") == "a.py"
    assert await desk.call("find", pattern="*/") == ".github/\nsrc/"
    assert await desk.call("grep", pattern="ref", glob="**/*") == (
        ".github/b.py:1: ref\nsrc/a.py:1: ref"
    )
    assert await desk.call("find", pattern="*.py", path="build") == "a.py"


async def test_every_cut_is_announced(desk):
    desk.put("many", "hit\n" * 300)
    desk.put("long", f"wide {'я' * 900}\n" * 99)
    lines = (await desk.call("grep", pattern="hit")).split("\n")
    assert (len(lines), lines[-1][:30]) == (102, "[Showing the first 100 matches")
    assert "[" not in await desk.call("grep", pattern="hit", limit=300)
    wide = await desk.call("grep", pattern="wide")
    assert wide.startswith(f"long:1: wide {'я' * 495} [cut")
    assert "Output cut after" in wide
    assert "long\n\n[Showing the first 1 results" in await desk.call("find", pattern="*", limit=1)
    assert "first 1 of 2 entries" in await desk.call("ls", limit=1)


async def test_odd_names_and_bytes_give_valid_text(desk):
    desk.put("line\nbreak", b"hit \xff\n")
    os.mkfifo(desk.root / "pipe")
    assert await desk.call("grep", pattern="hit") == "line\\nbreak:1: hit \ufffd"


async def test_ls_sorts_and_marks_folders(desk):
    for name in ("b", "A/x", ".dot", "c"):
        desk.put(name)
    (desk.root / "dangling").symlink_to("gone")
    assert await desk.call("ls") == ".dot\nA/\nb\nc\ndangling"
    for tool in ("ls", "find"):
        with pytest.raises(ToolError, match="b: Not a directory"):
            await desk.call(tool, path="b", pattern="*")


async def test_patterns_that_would_backtrack_for_ever_finish(desk):
    desk.put("a" * 200, "a" * 100_000 + "!")
    assert await desk.call("grep", pattern="(a+)+$") == "No matches."
    assert "Nothing matches" in await desk.call("find", pattern="*a" * 30 + "[b]")


async def test_cancelling_a_search_ends_its_process(desk):
    os.mkfifo(desk.root / "pipe")
    writer = os.open(desk.root / "pipe", os.O_RDWR)
    os.write(writer, b"hit\n")
    with anyio.CancelScope() as scope:
        async for _ in ripgrep.run(desk.root, ["--line-buffered", "hit", "pipe"]):
            scope.cancel()
    os.close(writer)
    with pytest.raises(OSError, match=r"(?i)device"):  # nobody has it open for reading
        os.open(desk.root / "pipe", os.O_WRONLY | os.O_NONBLOCK)


@pytest.mark.parametrize(
    ("pattern", "matches", "misses"),
    [
        ("*.py", "a/b/.c.py", "a.py/b"),
        ("./*.py", "a.py", "a/b.py"),
        ("src/*.py", "src/a.py", "src/b/a.py"),
        ("src/**/t_?.{ts,tsx}", "src/t_1.tsx", "lib/src/t_1.ts"),
        ("**/a/**/b", "x/a/y/z/b", "x/b"),
        ("{src,lib/{a,b}}/**", "lib/b/c/d", "lib/c/d"),
        ("app/[id]/*", "app/[id]/page.tsx", "app/x/page.tsx"),
    ],
)
def test_globs(pattern, matches, misses):
    assert list(Glob(pattern).select([matches, misses])) == [matches]


async def test_grep_does_not_follow_a_link_swapped_in_after_the_check(desk, home, monkeypatch):
    secret, file = put(home, ".ssh/key", "needle hunter2\n"), desk.put("a", "needle\n")

    def allow_and_swap(_):
        file.unlink()
        file.symlink_to(secret)
        return True

    monkeypatch.setattr(desk.bounds, "reads_freely", allow_and_swap)
    with pytest.raises(ToolError, match="symbolic links"):
        await desk.call("grep", pattern="needle")


async def test_grep_keeps_its_order_and_its_limit_over_many_files(desk):
    for number in range(80):
        desk.put(f"{number:02}", "needle\n")
    lines = (await desk.call("grep", pattern="needle", limit=70)).splitlines()
    assert lines[:70] == [f"{number:02}:1: needle" for number in range(70)]
    assert "first 70 matches" in lines[-1]


async def test_pruning_the_walk_loses_no_match_and_lets_in_nothing_ignored(desk):
    paths = ["s", "src2/a.py", "src/a.py", "src/ab/c.py", "src/b-c/é.py", "lib/src/a.py", "é/a.py"]
    for name in (*paths, "src/generated.py"):
        desk.put(name, "x")
    desk.put(".gitignore", "generated.py\n")
    for pattern in (
        "src/**",
        "src*/a.py",
        "src/a*/**",
        "./s",
        "src/b-c/é.py",
        "{src,lib}/**",
        "é/*",
    ):
        expected = sorted(Glob(pattern).select(paths))
        assert (await desk.call("find", pattern=pattern)).split("\n") == expected
