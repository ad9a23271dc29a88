"""The index changes only the time."""

import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule

from make_wiki import make_wiki
from okf_harness_core import OkfError, Workspace, to_wire
from okf_harness_core.index import entries, sweep, update
from okf_harness_core.index.store import INDEX_DIR
from wiki_pages import Wiki, codes


@pytest.fixture
def wiki(tmp_path):
    wiki = Wiki(tmp_path / "workspace")
    wiki.page("a", "heron")
    return wiki


def index_file(workspace):
    return workspace.root / INDEX_DIR / "pages.sqlite"


def settled_clock():
    """As if every file were a minute old, so that stamps alone decide what is read."""
    now = sweep.time.time_ns
    return mock.patch.object(sweep, "time", mock.Mock(time_ns=lambda: now() + 60 * 10**9))


def overwrite_unnoticeably(path, data):
    """Write and restore the modification time, on a later tick of the file system's clock."""
    before = path.stat()
    while True:
        path.write_bytes(data)
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
        if path.stat().st_ctime_ns != before.st_ctime_ns:
            return


def test_each_answer_reflects_the_disk(wiki):
    assert wiki.served("heron") == ["a"]
    page = wiki.page("a", "egret")
    assert (wiki.served("heron"), wiki.served("egret")) == ([], ["a"])
    page.unlink()
    assert wiki.served("egret") == []


def test_a_stamp_as_young_as_the_clocks_tick_is_not_trusted(wiki):
    status = (wiki.folder / "a.md").stat()
    assert sweep.stamp(status, status.st_ctime_ns + 1000) == sweep.UNTRUSTED
    assert sweep.stamp(status, status.st_ctime_ns + 3 * 10**9) != sweep.UNTRUSTED


def test_only_pages_whose_bytes_changed_are_parsed(wiki):
    wiki.page("b", "egret")
    wiki.check()
    (wiki.folder / "a.md").touch()
    wiki.file("b.md", "---\ntype: Topic\n---\nheron")
    with mock.patch.object(entries, "parse_page", wraps=entries.parse_page) as parse:
        assert wiki.served("heron") == ["a", "b"]
    assert [call.args[0] for call in parse.call_args_list] == ["b.md"]


def test_a_warm_command_loads_no_parser(wiki):
    script = (
        "import sys, time, okf_harness_core as okf; time.time_ns = lambda: 2**62;"
        "assert okf.Workspace(sys.argv[1]).evidence('heron').data.evidence;"
        "print(sorted({'pyromark', 'yaml', 'hashlib'} & set(sys.modules)))"
    )
    with settled_clock():
        wiki.check()
    assert subprocess.check_output([sys.executable, "-c", script, wiki.root]).strip() == b"[]"


def replace_with_folder(path):
    path.unlink()
    path.mkdir()


def block_folder(path):
    shutil.rmtree(path.parent)
    path.parent.write_text("in the way")


def rot(path):
    """Damage that leaves the file's time alone."""
    data = path.read_bytes()
    overwrite_unnoticeably(path, data[:16384] + b"\xff" * (len(data) - 16384))


@pytest.mark.parametrize(
    "damage",
    [
        Path.unlink,
        lambda path: path.write_bytes(b""),
        lambda path: path.write_bytes(b"not a database" * 100),
        lambda path: os.truncate(path, path.stat().st_size // 2),
        lambda path: path.write_bytes(path.read_bytes().replace(b"heron", b"egret")),
        lambda path: path.chmod(0o444),
        rot,
        replace_with_folder,
        block_folder,
    ],
)
def test_a_damaged_or_unwritable_index_changes_no_answer(wiki, damage):
    expected = wiki.evidence("heron")
    damage(index_file(wiki))
    assert wiki.evidence("heron") == expected
    wiki.page("b", "heron")
    assert wiki.served("heron") == ["a", "b"]


def test_the_index_is_never_written_outside_the_workspace(wiki, tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    (wiki.root / ".okfh/cache").symlink_to(outside)
    assert wiki.served("heron") == ["a"]
    assert list(outside.iterdir()) == []


def test_an_index_that_stays_locked_is_done_without(wiki):
    wiki.check()
    wiki.page("b", "heron")
    with closing(sqlite3.connect(index_file(wiki))) as holder:
        holder.execute("BEGIN EXCLUSIVE")
        assert wiki.served("heron") == ["a", "b"]


def test_concurrent_readers_each_see_their_own_edit(wiki):
    def edit_and_ask(number):
        wiki.file(f"p{number}.md", f"---\ntype: Topic\n---\nword{number}")
        return wiki.found(f"word{number}")

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(edit_and_ask, range(24))) == [[f"p{n}"] for n in range(24)]


@pytest.mark.skipif(sys.platform == "win32" or os.geteuid() == 0, reason="needs a plain user")
def test_what_cannot_be_read_is_reported_and_an_unreadable_source_seals(wiki):
    source, copy = wiki.source()
    wiki.page("b", "heron", f"okfh:\n  sources: [{source}]")
    for path in (copy, wiki.page("c", "heron")):
        path.chmod(0)
    assert codes(wiki.findings()) == ["WORKSPACE_READ_FAILED"] * 2
    assert wiki.served("heron") == ["a"]


def test_a_missing_wiki_folder_is_an_error(wiki):
    shutil.rmtree(wiki.folder)
    assert codes(wiki.findings()) == ["SCAN_FAILED"]
    with pytest.raises(OkfError, match="cannot be read"):
        wiki.search("heron")


def test_many_pages_need_few_open_files(tmp_path):
    pytest.importorskip("resource")
    wiki = Wiki(tmp_path)
    for number in range(150):
        wiki.file(f"d{number}/p.md", "---\ntype: Topic\n---\n")
    script = (
        "import resource, sys, okf_harness_core as okf;"
        "resource.setrlimit(resource.RLIMIT_NOFILE, (24, 24));"
        "print(okf.Workspace(sys.argv[1]).survey().concepts)"
    )
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path]).strip() == b"150"


@pytest.mark.parametrize("workers_start", [True, False])
def test_workers_build_the_same_index_and_may_fail(tmp_path, monkeypatch, workers_start):
    probe = make_wiki(tmp_path, 20)
    calls = []
    workspace = Workspace(tmp_path)
    expected = workspace.evidence(probe["question"]), workspace.graph()
    index_file(workspace).unlink()
    workspace = Workspace(tmp_path, progress=lambda *call: calls.append(call))
    monkeypatch.setattr(update, "BATCH_SIZE", 2)
    monkeypatch.setattr(os, "cpu_count", lambda: 2)
    if workers_start:
        local = mock.Mock(side_effect=AssertionError)
        monkeypatch.setattr("okf_harness_core.index.workers.read_entries", local)
    else:
        monkeypatch.setenv("PYTHONHOME", str(tmp_path))
    assert workspace.evidence(probe["question"]) == expected[0]
    assert calls == [(done, 26) for done in range(2, 27, 2)]
    assert workspace.graph() == expected[1]


PATHS = ["a.md", "b.md", "t/a.md", "references/r.md", "index.md", "t/index.md", "README.md"]
paths = st.sampled_from(PATHS)
heads = st.sampled_from(
    [
        "",
        "---\ntype: Topic\n---\n",
        "---\ntype: Topic\ntitle: heron\nokfh:\n  source_id: src_20260101_0001\n---\n",
        "---\ntype: Topic\nstatus: deprecated\nsuperseded_by: b.md\n---\n",
        "---\ntype: Topic\nsources: [a.md, src_20260101_0002]\n---\n",
        "---\nokf_version: '0.3'\nx-okfh-wikilinks: true\n---\n",
    ]
)
phrases = st.sampled_from(
    ["heron", "egret", "\n# Citations\n", "[[a]]", "[x](b.md#citations)", "die Häuser und das"]
    + [f"[egret](/{path})" for path in PATHS]
)


class IndexMachine(RuleBasedStateMachine):
    """After any changes, each reply equals the one given with no index."""

    def __init__(self):
        super().__init__()
        self.scratch = tempfile.TemporaryDirectory()
        self.wiki = Wiki(self.scratch.name, "0.3")
        self.copies = [self.wiki.source(f"Source {n}.", "same.md")[1] for n in range(2)]
        for path in PATHS[:4]:
            self.wiki.file(path, "---\ntype: Topic\n---\nheron [r](/references/r.md)")
        self.clock = settled_clock()
        self.clock.start()
        self.wiki.check()

    def teardown(self):
        self.replies_equal_those_without_an_index()
        self.clock.stop()
        self.scratch.cleanup()

    def put(self, path, data):
        if path.exists():
            overwrite_unnoticeably(path, data)
        else:
            self.wiki.write(path, data)

    @rule(path=paths, head=heads, body=st.lists(phrases, max_size=4))
    def write(self, path, head, body):
        self.put(self.wiki.folder / path, (head + " ".join(body)).encode())

    @rule(path=paths)
    def edit_keeping_size_and_time(self, path):
        if (file := self.wiki.folder / path).exists():
            self.put(file, file.read_bytes().replace(b"heron", b"egret"))

    @rule(old=paths, new=paths)
    def rename(self, old, new):
        if (self.wiki.folder / old).exists():
            (self.wiki.folder / old).replace(self.wiki.folder / new)

    @rule(path=paths)
    def delete(self, path):
        (self.wiki.folder / path).unlink(missing_ok=True)

    @rule(number=st.integers(0, 1), text=st.sampled_from(["Source {}.", "Sauces {}.", None]))
    def change_source(self, number, text):
        if text:
            self.put(self.copies[number], text.format(number).encode())
        else:
            self.copies[number].unlink(missing_ok=True)

    @rule()
    def replies_equal_those_without_an_index(self):
        kept, aside = index_file(self.wiki), self.wiki.root / "aside"
        with_index = self.replies()
        kept.rename(aside)
        assert self.replies() == with_index
        aside.replace(kept)

    def replies(self):
        wiki = self.wiki
        calls = [(wiki.survey,), (wiki.graph,), (wiki.search, "heron egret haus")]
        calls += [(wiki.evidence, "egret"), (wiki.read, "a"), (wiki.read, "index")]
        return [self.reply(*call) for call in calls]

    def reply(self, command, *arguments):
        try:
            return to_wire(command(*arguments))
        except OkfError as error:
            return error.args


TestIndexMachine = IndexMachine.TestCase
TestIndexMachine.settings = settings(
    max_examples=settings.default.max_examples // 2, stateful_step_count=20
)
