"""The parts of the terminal interface that need no terminal."""

import re
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from omk_coding_agent.frontends.tui import sound
from omk_coding_agent.frontends.tui.completion import rank_paths
from omk_coding_agent.frontends.tui.highlighting import Highlighter
from omk_coding_agent.frontends.tui.keys import Keymap, key_sequence, translate
from omk_coding_agent.frontends.tui.markdown import MarkdownStream
from omk_coding_agent.frontends.tui.paint import Painter
from omk_coding_agent.runner.events import PromptSettled
from omk_coding_agent.settings.files import ConfigError

PIECES = [
    "\n",
    "\r\n",
    " ",
    "word",
    "価",
    "**",
    "`",
    "# ",
    "- ",
    "1. ",
    "> ",
    "|",
    "|-|\n",
    "[a](b)",
]
PIECES += ["\x1b[2J", "\x9b", "&#27;", "\ud800", "\t", "\\", "<b>", "~~", "[x] ", "---"]


def render(*deltas, width=40):
    stream = MarkdownStream(Painter(colour=True))
    rows = []
    for delta in deltas:
        rows += stream.feed(delta, width)
        stream.preview(width)
    return [re.sub(r"\x1b\[[\d;]+m", "", row) for row in rows + stream.close(width)]


@given(st.lists(st.sampled_from([*PIECES, "```py\n", "```"]), max_size=30).map("".join))
def test_markdown_looks_the_same_however_it_is_split_and_holds_no_control(source):
    rows = render(source)
    assert render(*source) == rows
    assert not re.search(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", "".join(rows))


@given(st.lists(st.sampled_from([p for p in PIECES if p not in ("`", "~~")]), max_size=40))
def test_prose_fits_the_window(pieces):
    assert max(map(cell_len, render("".join(pieces))), default=0) <= 40


def test_emphasis_may_span_lines_but_not_blocks():
    assert render("- a **b\n  c** d\nand *e\n<div>f*\n*args\n\n**g\n- h**") == [
        *("• a b", "  c d", "and e", "<div>f"),
        *("*args", "", "**g", "• h**"),
    ]


def test_markdown_is_laid_out():
    source = (
        "\n# Title\n\n\nSome **bold**, `a*b*` and <b>a_b_c</b>, [here](http://x).\n"
        "- [ ] an item that is long enough to be wrapped once\n> quoted\n"
        "| a | b |\n|---|--:|\n| x\\|y | 10 |\n````md\n```\n# kept\n````\n"
    )
    assert render(source) == [
        "Title",
        "",
        "Some bold, a*b* and <b>a_b_c</b>, here",
        "(http://x).",
        "☐ an item that is long enough to be",
        "  wrapped once",
        "│ quoted",
        "╭─────┬────╮",
        "│ a   │  b │",
        "├─────┼────┤",
        "│ x|y │ 10 │",
        "╰─────┴────╯",
        *("````md", "```", "# kept", "````"),
    ]


@pytest.mark.parametrize(
    ("opening", "piece"),
    [
        ("", "- a\n"),
        ('```py\n"""\n', "a\n"),
        ("|a|\n|-|\n", "|b|\n"),
        ("", "word " * 10),
        ("", "*a\n"),
    ],
)
def test_what_a_stream_holds_back_is_bounded(opening, piece):
    stream = MarkdownStream(Painter(colour=True))
    finished = stream.feed(opening, 80)
    for _ in range(300):
        finished += stream.feed(piece, 80)
    assert len(finished) > 150
    assert len(stream.close(80)) < 50


def test_highlighting_follows_a_string_across_lines():
    python = Highlighter("python")
    lines = [python.line(line) for line in ('x = """', "if a", "if b", '"""', "if c: pass")]
    assert [line.spans[0].style for line in lines[1:]] == ["green", "green", "green", "magenta"]


@pytest.mark.parametrize(
    ("report", "classic"),
    [
        ("\x1b[27u", "\x1b"),
        ("\x1b[99;5u", "\x03"),
        ("\x1b[1089::99;133u", "\x03"),
        ("\x1b[27;5;99~", "\x03"),
        ("\x1b[27;2;65~", "A"),
        ("\x1b[27;2;63~", "?"),
        ("\x1b[13;3u", "\x1b\r"),
        ("\x1b[9;2u", "\x1b[Z"),
        ("\x1b[1;129A", "\x1b[A"),
        ("\x1b[1;131A", "\x1b[1;3A"),
        ("\x1b[57414u", "\r"),
        ("\x1b[97;6u", "\x01"),
    ],
)
def test_modern_key_reports_read_as_classic_keys(report, classic):
    assert translate(f"a{report}b", ()) == f"a{classic}b"


def test_a_chord_with_no_classic_encoding_can_be_bound():
    [key] = key_sequence("shift+ctrl+p")
    assert translate("\x1b[112:80;6u\x1b[27;6;80~\x1b[112;5u", {key}) == f"{key}{key}\x10"


def test_a_misspelt_key_is_named_with_its_file_and_action(tmp_path):
    file = tmp_path / "keybindings.json"
    file.write_text('{"another.program": "x", "app.exit": ["ctrl+q", "crtl+d"]}')
    with pytest.raises(ConfigError, match=r"keybindings.json: app.exit: 'crtl\+d' is not a key"):
        Keymap(file)


def test_files_are_found_by_name_first_and_by_letters_last():
    files = "docs/cart/index.md\nsrc/test_cart.py\nsrc/shop/Cart.py\na^]b\n"
    assert rank_paths(files, "cart") == [
        "src/shop/Cart.py",
        "src/test_cart.py",
        "docs/cart/index.md",
    ]
    assert rank_paths(files, "shpcrt") == ["src/shop/Cart.py"]
    assert rank_paths(files, "^b") == ["a^]b"]


@pytest.mark.parametrize(
    ("settings", "environ", "outcome", "ms", "due"),
    [
        ({}, {}, "completed", 5000, True),
        ({}, {}, "completed", 4999, False),
        ({}, {}, "failed", 1, True),
        ({"on_failure": False}, {}, "failed", 1, False),
        ({"on_abort": False}, {}, "aborted", 1, False),
        ({}, {"CI": "true"}, "failed", 1, False),
        ({}, {"OMK_COMPLETION_SOUND": "0"}, "failed", 1, False),
        ({"enabled": False}, {"OMK_COMPLETION_SOUND": "1"}, "aborted", 1, True),
    ],
)
def test_the_sound_is_due_as_the_settings_say(settings, environ, outcome, ms, due):
    assert sound.CompletionSound(**settings).is_due(PromptSettled("", outcome, ms), environ) is due


@pytest.mark.anyio
async def test_players_are_tried_in_order_without_secrets_and_then_the_bell(tmp_path, monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "secret")
    monkeypatch.setenv("DISPLAY", ":7")
    seen, rung = tmp_path / "seen", []
    broken = [("/no/such/player",), ("/bin/sh", "-c", "exit 1")]
    await sound.play([*broken, ("/bin/sh", "-c", f"env > {seen}")], lambda: rung.append(1))
    assert ("DISPLAY=:7" in seen.read_text(), "secret" in seen.read_text()) == (True, False)
    monkeypatch.setattr(sound, "_PLAY_SECONDS", 0.05)
    await sound.play(
        [(sys.executable, "-c", "import time; time.sleep(600)")], lambda: rung.append(1)
    )
    assert rung == []
    monkeypatch.undo()
    await sound.play(broken, lambda: rung.append(1))
    assert rung == [1]


def test_the_changelog_that_is_shipped_is_the_repositorys():
    own, shipped = (Path(__file__).parents[4] / "CHANGELOG.md", Path(sound.__file__).parent)
    assert (shipped / own.name).read_bytes() == own.read_bytes(), f"Run: cp {own} {shipped}"


@pytest.mark.parametrize(("release", "plays"), [("6.8.0", True), ("5.15-Microsoft-WSL2", False)])
def test_wsl_has_only_the_bell(monkeypatch, release, plays):
    monkeypatch.setattr(sound.platform, "release", lambda: release)
    assert bool(sound.players()) is plays
