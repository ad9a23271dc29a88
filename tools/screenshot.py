"""Pictures of the real `omk` in a pseudo-terminal, with a scripted model.

python tools/screenshot.py               # the README's picture, docs/terminal.png
python tools/screenshot.py --all FOLDER  # each screen at 80 and 160 columns, light and dark

It needs the DejaVu fonts.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from PIL import Image, ImageColor, ImageDraw, ImageFont

from scripted_model import ScriptedModel
from terminal_driver import DOWN, ENTER, ESCAPE, OMK, Screen, Terminal, ctrl

NAMES = ("background", "default", "red", "green", "brown", "blue", "magenta", "cyan")
PALETTES = {
    "dark": "#1b1d23 #d8dce3 #ef7480 #98c379 #e5c07b #6cb2f0 #c98ae0 #56b6c2",
    "light": "#ffffff #24292f #cf222e #1a7f37 #9a6700 #0969da #8250df #1b7c83",
}
SOURCE = '''def total(prices, discount=0):
    """The sum, less a discount in percent."""
    return sum(prices) - discount
'''
TEST = """import unittest
from cart import total

class Total(unittest.TestCase):
    def test_discount(self):
        self.assertEqual(total([50, 150], 10), 180)
"""
CHECK = "python3 -B -m unittest"
SUMMARY = """`total` took the discount as an **amount**, not a percentage. It now scales the sum:

```python
total([50, 150], discount=10)  # 180.0
```
"""
RICH = """## What I found
| File | Lines | Note |
|---|--:|---|
| `cart.py` | 3 | 価格の合計 🛒 |

1. A long item, to show how a line wraps under its own number when it is wider than the window is, \
with a [link](https://example.com).
   - [x] *nested* and done
> A quote, and a control sequence that stays text: \x1b[2J
"""


def call(name: str, **arguments: object) -> dict[str, object]:
    return {"name": name, "arguments": arguments}


def usage(sent: int, cached: int) -> dict[str, object]:
    details = {"cached_tokens": cached}
    return {"prompt_tokens": sent, "completion_tokens": 90, "prompt_tokens_details": details}


FIX = {"oldText": "sum(prices) - discount", "newText": "sum(prices) * (1 - discount / 100)"}
SCRIPT = [
    {
        "tool_calls": [call("read", path="cart.py"), call("grep", pattern="discount")],
        "usage": usage(2400, 0),
    },
    {
        "tool_calls": [call("edit", path="cart.py", edits=[FIX]), call("bash", command=CHECK)],
        "usage": usage(2700, 2400),
    },
    {"text": SUMMARY, "usage": usage(3000, 2700)},
    {
        "text": RICH,
        "tool_calls": [
            call("bash", command="seq 40; sleep 2", readOnly=True),
            call("bash", command="sleep 2"),
            call("write", path="../notes.txt", content="one\ntwo\n"),
        ],
    },
    {"text": "Done.", "repeat": 3},
]


def tour(home: Path, columns: int) -> Iterator[tuple[str, Screen]]:
    project, agent_dir = home / "shop", home / ".omk" / "agent"
    project.mkdir()
    (project / "cart.py").write_text(SOURCE)
    (project / "test_cart.py").write_text(TEST)
    subprocess.run(["git", "init", "-qb", "main"], cwd=project, check=True)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = {"HOME": str(home), "PATH": path, "LANG": "C.UTF-8", "OMK_COMPLETION_SOUND": "0"}
    with Terminal([OMK], cwd=project, env=env, columns=columns) as omk:
        omk.wait("Choose a provider")
        yield "first-run", omk.screen
    with ScriptedModel(SCRIPT) as server:
        prices = {"input": 3, "output": 15, "cacheRead": 0.3}
        models = [{"id": name, "cost": prices, "reasoning": True} for name in ("scripted", "other")]
        provider = {"baseUrl": server.url, "api": "openai-completions", "models": models}
        agent_dir.mkdir(parents=True, exist_ok=True)
        (agent_dir / "models.json").write_text(json.dumps({"providers": {"local": provider}}))
        command = [OMK, "--verify", CHECK]
        with Terminal(command, cwd=project, env=env, columns=columns, rows=44) as omk:
            omk.wait("sandbox")
            omk.send("The discount test fails. Fix it.", "file changed")
            omk.gone("esc stops")
            yield "task", omk.screen
            omk.send("Look around", "waits for")
            omk.send("Keep it short", "steer:")
            omk.wait("40")
            yield "running", omk.screen
            omk.wait("Allow this?")
            yield "approval", omk.screen
            omk.press(DOWN + ENTER)
            omk.wait("Done.")
            omk.gone("esc stops")
            for name, keys, shown in (
                ("commands", "/", "/clone"),
                ("files", "@ca", "test_cart.py"),
                ("models", ctrl("l"), "Choose a model"),
                ("tree", "/tree\r", "Go on from"),
                ("sessions", "/resume\r", "Sessions of"),
                ("settings", "/settings\r", "Settings, saved"),
                ("help", "/help\r", "!!command"),
            ):
                omk.press(keys)
                omk.wait(shown)
                while omk.draw(0.2):
                    pass
                yield name, omk.screen
                omk.press(ESCAPE if keys[-1] < " " else ctrl("c"))
                omk.wait("Ask for anything")
                while omk.draw(0.2):
                    pass


def picture(screen: Screen, theme: str, size: int = 24) -> Image.Image:
    colours = dict(zip(NAMES, map(ImageColor.getrgb, PALETTES[theme].split()), strict=True))
    fonts = {
        (bold, italic): ImageFont.truetype(f"DejaVuSansMono{suffix}.ttf", size)
        for (bold, italic), suffix in {
            (False, False): "",
            (True, False): "-Bold",
            (False, True): "-Oblique",
            (True, True): "-BoldOblique",
        }.items()
    }
    symbols = ImageFont.truetype("DejaVuSans.ttf", size)
    width, height = fonts[False, False].getlength("m"), round(size * 1.25)
    used = [y for y in range(screen.lines) if screen.row(y)]
    rows, background = range(used[0], used[-1] + 1), colours["background"]
    extent = (round(width * screen.columns) + 2 * size, height * len(rows) + 2 * size)
    image = Image.new("RGB", extent, background)
    draw = ImageDraw.Draw(image)
    for place, y in enumerate(rows):
        for x in range(screen.columns):
            cell, at = screen.buffer[y][x], (size + x * width, size + place * height)
            colour = colours.get(cell.fg, colours["default"])
            if cell.blink:
                colour = tuple(
                    (3 * a + 2 * b) // 5 for a, b in zip(colour, background, strict=True)
                )
            font = symbols if "⠀" <= cell.data <= "⣿" else fonts[cell.bold, cell.italics]
            draw.text(at, cell.data, colour, font)
            if (x, y) == (screen.cursor.x, screen.cursor.y):
                draw.rectangle((*at, at[0] + 1, at[1] + height - 2), colours["default"])
    return image


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--all", type=Path, metavar="FOLDER")
    folder = parser.parse_args().all
    for columns in (80, 160) if folder else (90,):
        with tempfile.TemporaryDirectory() as home:
            for name, screen in tour(Path(home).resolve(), columns):
                if folder:
                    folder.mkdir(parents=True, exist_ok=True)
                    for theme in PALETTES:
                        picture(screen, theme, 14).save(folder / f"{name}-{columns}-{theme}.png")
                elif name == "task":
                    target = Path(__file__).parents[1] / "docs" / "terminal.png"
                    picture(screen, "dark").quantize(128).save(target, optimize=True)
                    break


if __name__ == "__main__":
    main()
