"""Pages bound to code: what keeps them fresh, what seals them, and making their anchors."""

import shutil
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from anchor_history import walk
from okf_harness_core import Anchor, AnchorError, Folder, OkfError, SourceFile
from okf_harness_core.anchors import source
from okf_harness_core.index import sweep
from wiki_pages import Wiki, codes

CODE = '''\
RATE = 3


class Ferry:
    @property
    def fare(self):
        base = 2
        return base * RATE
        # see toll


def board():
    """def toll(): is only mentioned."""
'''


class Project:
    def __init__(self, root):
        self.root = root
        (root / ".git").mkdir()
        self.write("src/ferry.py", CODE)
        self.folder = Folder(root / "notes")

    def write(self, path, text):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_bytes(text if isinstance(text, bytes) else text.encode())

    def page(self, *spans, name="fare", fields="", body="The fare is twice the rate."):
        self.write(f"notes/{name}.md", f"---\ntype: Note\n{fields}---\n{body}\n")
        return self.folder.anchor(name, spans) if spans else None

    def seals(self):
        return {page.id: page.seal.code for page in self.folder.pages() if page.seal}


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.mark.parametrize("span", ["src/ferry.py::fare", "src/ferry.py:5-8"])
def test_a_span_that_moved_is_served_with_its_new_lines(project, span):
    project.page(span)
    project.write("src/ferry.py", "import os\n\n" + CODE.replace("see toll", "see board"))
    (item,) = project.folder.evidence("fare rate").data.evidence
    assert [found.lines for found in item.provenance.anchors] == [(7, 10)]
    assert project.folder.check().status == "ready"


@pytest.mark.parametrize("span", ["src/ferry.py::fare", "src/ferry.py:4-7", "src/ferry.py"])
@pytest.mark.parametrize("edit", [("base = 2", "base = 4"), ("@property", "@cached")])
def test_a_changed_span_seals_its_page_and_those_that_cite_it_in_every_reply(project, span, edit):
    project.page(span)
    project.page(name="trip", body="A trip costs twice the rate.\n\n# Citations\n\n[f](fare.md)")
    project.write("src/ferry.py", CODE.replace(*edit))
    folder = project.folder
    evidence = folder.evidence("fare rate").data
    assert [(s.code, s.sealed) for s in evidence.seals] == [("ANCHOR_CHANGED", ["fare", "trip"])]
    assert not evidence.evidence
    assert not folder.search("twice").data.results
    assert not folder.fresh_pages("twice")
    assert folder.read("fare").data.withheld
    assert codes(folder.check().harness_lint.findings.high) == ["ANCHOR_CHANGED"]
    assert (
        "twice" not in folder.write_graph().report.html_path.read_text().split('"nodes"')[1][:600]
    )
    project.write("src/ferry.py", CODE)
    assert project.seals() == {}


def test_a_symbol_or_a_file_that_vanished_seals(project):
    project.page("src/ferry.py::board")
    project.write("src/ferry.py", "".join(f"# {line}\n" for line in CODE.splitlines()))
    assert project.seals() == {"fare": "ANCHOR_MISSING"}
    shutil.rmtree(project.root / "src")
    assert project.seals() == {"fare": "ANCHOR_MISSING"}


@pytest.mark.parametrize("more", ["def board():\n    pass\n", "    return 1\n", "board = None\n"])
def test_a_second_definition_or_a_further_statement_is_a_change(project, more):
    project.page("src/ferry.py::board")
    project.write("src/ferry.py", CODE + more)
    assert project.seals() == {"fare": "ANCHOR_CHANGED"}


@pytest.mark.parametrize(
    ("lines", "seals"), [("12-13", True), ("10-13", True), ("13", False), ("9-13", False)]
)
def test_lines_that_are_a_whole_definition_notice_it_growing(project, lines, seals):
    project.page(f"src/ferry.py:{lines}")
    project.write("src/ferry.py", f"{CODE}    return 1\n")
    assert bool(project.seals()) == seals


def test_a_twin_does_not_vouch_for_lines_that_changed(project):
    project.write("a.txt", "on\nx\non\n")
    project.page("a.txt:1")
    project.write("a.txt", "off\nx\non\n")
    assert project.seals() == {"fare": "ANCHOR_CHANGED"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_how_a_file_is_saved_is_no_change(project, encoding):
    project.page("src/ferry.py::RATE", "src/ferry.py:12-13", "src/ferry.py")
    project.write("src/ferry.py", CODE.rstrip().replace("\n", "\r\n").encode(encoding))
    assert project.seals() == {}


@pytest.mark.parametrize(
    "span",
    "src/ferry.py::toll src/ferry.py::base src/ferry.py:: src/ferry.py:9-2 src/ferry.py:0 "
    "src/ferry.py:2-3 src/ferry.py:13-14 src src/none.py ../x /etc/x .git/x out/x a.txt::f".split(),
)
def test_what_is_no_span_of_the_repository_cannot_be_anchored(project, tmp_path_factory, span):
    outside = tmp_path_factory.mktemp("outside")
    (project.root / "out").symlink_to(outside)
    for path in ("out/x", ".git/x", "a.txt"):
        project.write(path, "f\n")
    with pytest.raises(AnchorError):
        project.page(span)
    assert project.folder.pages()[0].spans == []


def test_a_file_replaced_by_a_link_to_the_outside_seals(project, tmp_path_factory):
    project.page("src/ferry.py::fare")
    assert project.seals() == {}
    moved = shutil.move(project.root / "src", tmp_path_factory.mktemp("outside"))
    (project.root / "src").symlink_to(moved)
    assert project.seals() == {"fare": "ANCHOR_INVALID"}


@pytest.mark.parametrize(
    "value",
    [
        "src/ferry.py",
        "[{path: src/ferry.py}]",
        "[{path: 3}]",
        "[{path: a, lines: x}]",
        "[{pth: a}]",
        "[{",
    ],
)
def test_an_anchor_that_cannot_be_understood_seals(project, value):
    project.page(fields=f"x-okfh-anchors: {value}\n")
    assert project.seals() == {"fare": "ANCHOR_INVALID"}


def test_refreshing_fills_in_digests_and_moves_but_accepts_a_change_only_when_told(project):
    stated = (
        "x-okfh-anchors:\n- path: src/ferry.py\n  symbol: fare\n\n- {path: src/ferry.py, lines: 1}"
    )
    page = f"\ufeff---\ntype: Note # kept\n{stated}\ntitle: Fare\n---\nText\n".replace("\n", "\r\n")
    project.write("notes/fare.md", page)
    folder, file = project.folder, project.root / "notes/fare.md"
    assert folder.anchor("fare", dry_run=True).changed
    assert file.read_bytes() == page.encode()
    assert not any(span.code for span in folder.anchor("fare").spans)
    assert file.read_bytes().startswith("\ufeff---\r\ntype: Note # kept\r\n".encode())
    assert file.read_bytes().endswith(b"\r\ntitle: Fare\r\n---\r\nText\r\n")

    project.write("src/ferry.py", "\n" + CODE.replace("= 2", "= 4"))
    spans = [(str(span.anchor), span.code) for span in folder.anchor("fare").spans]
    assert spans == [("src/ferry.py::Ferry.fare", "ANCHOR_CHANGED"), ("src/ferry.py:2-2", None)]
    project.write("src/ferry.py", CODE.replace("= 2", "= 4").replace("= 3", "= 5"))
    assert codes(folder.anchor("fare", accept=True).spans) == [None, "ANCHOR_CHANGED"]
    folder.anchor("fare", ["src/ferry.py:1"], remove=["src/ferry.py:2"])
    assert project.seals() == {}


LANGUAGES = {
    "a.py": ("# ghost\nclass A:\n    @x\n    async def run(self):\n        pass\n", 3, 5),
    "a.js": ("// ghost\nexport class A {\n  run() {\n  }\n}\n", 3, 4),
    "a.ts": ("// ghost\nclass A {\n  @x\n  run(): void {\n  }\n}\n", 3, 5),
    "a.tsx": ("// ghost\nnamespace A {\n  export const run = () =>\n <b>ghost</b>;\n}\n", 3, 4),
    "a.go": ("package p\n// ghost\nfunc (a *A[T]) run() {\n}\n", 3, 4),
    "a.rs": ("// ghost\nimpl<T> B for A<T> {\n  #[inline]\n  fn run() {\n  }\n}\n", 3, 5),
    "A.java": ("// ghost\nclass A {\n  @X\n  void run() {}\n  void run(int a) {}\n}\n", 3, 5),
    "A.cs": ("// ghost\nclass A {\n  [X]\n  void run() {}\n}\n", 3, 4),
    "a.cpp": ("// ghost\ntemplate <class T>\nint& A<T>::run() {\n}\n", 2, 4),
    "a.c": ("/* ghost */\nint ghost(void);\nstatic char *run(void) {\n}\n", 3, 4),
    "a.rb": ("# ghost\nmodule A\n  def self.run\n  end\nend\n", 3, 4),
}


@pytest.mark.parametrize("path", LANGUAGES)
def test_a_symbol_is_found_by_a_parse_and_a_mention_is_none(project, path):
    text, *lines = LANGUAGES[path]
    project.write(path, text)
    file = SourceFile(project.root, path)
    anchor = file.bind(Anchor(path, "run"))
    assert anchor.symbol == ("run" if path == "a.c" else "A.run")
    assert file.judge(anchor).lines == tuple(lines)
    with pytest.raises(AnchorError, match="does not define ghost"):
        file.bind(Anchor(path, "ghost"))


def test_an_ambiguous_name_lists_what_it_may_mean(project):
    project.write("a.py", "class A:\n  def f(): 1\nclass B:\n  def f(): 2\n")
    with pytest.raises(AnchorError, match=r"A\.f or B\.f"):
        project.page("a.py::f")


def test_lines_hold_exactly_while_their_text_is_in_the_file(tmp_path):
    rows = st.lists(st.sampled_from(["a\n", "b\n", "ab\n", "é\n"]), max_size=6)

    @given(rows.filter(bool), rows)
    def holds(span, later):
        (tmp_path / "f").write_bytes("".join(span).encode())
        anchor = SourceFile(tmp_path, "f").bind(Anchor("f", lines=(1, len(span))))
        (tmp_path / "f").write_bytes("".join(later).encode())
        expected = any(later[at : at + len(span)] == span for at in range(len(later)))
        assert (SourceFile(tmp_path, "f").judge(anchor).code is None) == expected

    holds()


def test_only_a_file_whose_stamp_changed_is_read_again(project, monkeypatch):
    monkeypatch.setattr(sweep.time, "time_ns", lambda: 2**62)
    project.write("b.py", "x = 1\n")
    project.page("src/ferry.py::fare", "b.py::x")
    project.seals()
    read, original = [], source._read
    monkeypatch.setattr(
        source, "_read", lambda real, path: read.append(path) or original(real, path)
    )
    assert project.seals() == {}
    project.write("b.py", "x = 22\n")
    assert project.seals() == {"fare": "ANCHOR_CHANGED"}
    assert read == ["b.py"]


def test_a_workspace_anchors_into_the_repository_that_holds_it(project):
    wiki = Wiki(project.root / "kb")
    wiki.page("fare", "The fare is twice the rate.")
    wiki.anchor("fare", ["src/ferry.py::fare"])
    assert wiki.served("fare rate") == ["fare"]
    project.write("src/ferry.py", "")
    assert codes(wiki.findings()) == ["ANCHOR_MISSING"]
    with pytest.raises(OkfError, match="belongs to a workspace"):
        Folder(wiki.folder).search("fare")


def test_okfh_anchors_checks_and_asks_a_bare_folder(project):
    def okfh(*words):
        command = [sys.executable, "-m", "okf_harness_cli", *words, "--folder", "notes"]
        return subprocess.run(command, cwd=project.root, capture_output=True, text=True).stdout

    project.page()
    assert okfh("anchor", "fare", "src/ferry.py::fare") == "Holds:  src/ferry.py:5-8 (Ferry.fare)\n"
    assert "Anchor: src/ferry.py:5-8" in okfh("evidence", "fare rate")
    assert "ready" in okfh("check").lower()
    project.write("src/ferry.py", "")
    assert "does not define Ferry.fare" in okfh("check")
    assert not (project.root / ".okfh").exists()


def test_the_history_walk_agrees_with_its_judge(tmp_path):
    def git(*words):
        identity = ["-c", "user.name=t", "-c", "user.email=t@t", "-c", "commit.gpgsign=false"]
        subprocess.run(["git", *identity, *words], cwd=tmp_path, check=True, capture_output=True)

    git("init")
    for name in ("src", "tree"):
        (tmp_path / name).mkdir()
    for text in (CODE, f"\n{CODE}", CODE.replace("= 2", "= 4")):
        (tmp_path / "src/ferry.py").write_text(text)
        git("add", "src")
        git("commit", "-m", "Edit")
    functions, commits, tallies = walk(tmp_path, "HEAD~2", "src", tmp_path / "tree")
    assert (functions, commits) == (2, 2)
    expected = {("moved", True): 2, ("still", True): 1, ("changed", False): 1}
    assert [tally.counts for tally in tallies.values()] == [expected, expected]
