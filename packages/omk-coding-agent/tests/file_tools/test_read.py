import base64
import io
import os
import subprocess
import sys
import tracemalloc

import pytest
from PIL import Image as Pillow

from file_desk import Desk
from omk_agent_core.tools import ToolError
from omk_coding_agent.tools.files import attach_file

pytestmark = pytest.mark.anyio


def picture(size, kind="PNG"):
    data = io.BytesIO()
    Pillow.new("RGB", size, "red").save(data, kind)
    return data.getvalue()


async def test_following_the_notes_reads_a_file_exactly_once(desk):
    text = "".join(f"{n} {'é' * (n % 90)}\n" for n in range(9000))
    desk.put("f", text)
    pages, offset = [], 1
    while "offset=" in (page := await desk.call("read", path="f", offset=offset)):
        body, note = page.split("\n[")
        assert f"Showing lines {offset}-" in note
        assert "of 9000." in note
        pages.append(body)
        offset = int(note.split("offset=")[1].split()[0])
    assert "".join(pages) + page == text


async def test_offset_and_limit_choose_lines(desk):
    desk.put("f", "a\nb\nc")
    assert await desk.call("read", path="f", offset=2, limit=1) == (
        "b\n\n[Showing lines 2-2 of 3. Use offset=3 to continue.]"
    )
    assert await desk.call("read", path="f", offset=3) == "c"
    with pytest.raises(ToolError, match="past the end: the file has 3 lines"):
        await desk.call("read", path="f", offset=4)


async def test_a_huge_file_with_a_huge_line_is_read_in_bounded_memory(desk):
    file = desk.put("f", "x" * 100_000)
    os.truncate(file, 500 << 20)
    tracemalloc.start()
    text = await desk.call("read", path="f")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5 << 20
    assert len(text) < 52_000
    assert "500.0 MB" in text
    assert "tail -c +51201" in text


@pytest.mark.parametrize("tool", ["read", "edit", "write", "grep"])
async def test_what_is_not_a_file_is_refused_without_waiting(desk, tool):
    os.mkfifo(desk.root / "pipe")
    (desk.root / "loop").symlink_to("loop")
    edits = [{"oldText": "a", "newText": "b"}]
    for path, reason in (("pipe", "not a regular file"), ("loop", "symbolic"), ("a\0b", "(?i)nul")):
        with pytest.raises(ToolError, match=reason):
            await desk.call(tool, path=path, content="", edits=edits, pattern="a")


async def test_other_things_that_cannot_be_shown_say_why(desk):
    desk.put("blob", b"\x7fELF\0\0")
    for path, reason in (("blob", "binary"), (".", "folder"), ("gone", "gone: No such file")):
        with pytest.raises(ToolError, match=reason):
            await desk.call("read", path=path)


async def test_an_image_is_known_by_its_content_not_its_name(desk):
    desk.put("html.png", "<html>404</html>")
    desk.put("empty.png")
    desk.put("torn.png", picture((300, 300))[:200])
    desk.put("photo.txt", picture((8, 8), "JPEG"))
    assert await desk.call("read", path="html.png") == "<html>404</html>"
    assert await desk.call("read", path="empty.png") == "[The file is empty.]"
    with pytest.raises(ToolError, match="damaged"):
        await desk.call("read", path="torn.png")
    assert (await desk.result("read", path="photo.txt")).content[1].mime_type == "image/jpeg"


async def test_a_large_image_is_reduced_refused_or_blocked_as_set(desk, tmp_path):
    desk.put("wide.png", picture((9000, 90)))
    image = (await desk.result("read", path="wide.png")).content[1]
    assert Pillow.open(io.BytesIO(base64.b64decode(image.data))).size == (2000, 20)
    with pytest.raises(ToolError, match="resizing is off"):
        await Desk(tmp_path, auto_resize_images=False).call("read", path="wide.png")
    blocked = await Desk(tmp_path, block_images=True).result("read", path="wide.png")
    assert len(blocked.content) == 1


def test_a_file_argument_becomes_text_or_an_image(desk):
    desk.put('a"b.txt', "\ufeffhello")
    desk.put("p.webp", picture((4, 4), "WEBP"))
    text = attach_file('@a"b.txt', desk.root).text
    assert text == f'<file name="{desk.root}/a&quot;b.txt">\nhello\n</file>\n'
    assert attach_file("@p.webp", desk.root).image.mime_type == "image/webp"
    with pytest.raises(ToolError, match="No such file"):
        attach_file("@gone", desk.root)


def test_importing_the_tools_loads_nothing_heavy():
    code = (
        "import sys, omk_coding_agent.tools.files;"
        "print({'PIL', 'difflib', 'httpx2', 'pydantic', 'importlib.metadata'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
