"""The Markdown pages stay true: links resolve, specs name real tests and examples run."""

import ast
import os
import re
import subprocess
import sys
from collections import Counter
from functools import cache
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
SPECS = [page for page in sorted(ROOT.glob("specs/**/*.md")) if page.name != "README.md"]
PACKAGE_READMES = [folder / "README.md" for folder in sorted(ROOT.glob("packages/*/"))]
MANUAL = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/**/*.md")), *PACKAGE_READMES]
PAGES = [*MANUAL, *sorted(ROOT.glob("specs/**/*.md")), *ROOT.glob("examples/README.md")]


def name_of(page):
    return page.relative_to(ROOT).as_posix()


@cache
def blocks(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text(encoding="utf-8"))


def spans(tokens):
    return [span for token in tokens for span in token.children or ()]


def headings(page):
    """Each heading's position among the blocks, its level and its text."""
    tokens = blocks(page)
    for position, token in enumerate(tokens):
        if token.type == "heading_open":
            words = (s.content for s in tokens[position + 1].children if s.type != "html_inline")
            yield position, token.tag, "".join(words)


def html_attributes(page, names):
    tokens = [*blocks(page), *spans(blocks(page))]
    html = " ".join(token.content for token in tokens if token.type.startswith("html"))
    return re.findall(rf'\b(?:{names})="([^"]*)"', html)


def anchors(page):
    """The fragments that GitHub gives the page."""
    slugs = Counter(
        re.sub(r"[^\w\- ]", "", text.lower()).replace(" ", "-") for _, _, text in headings(page)
    )
    repeats = (f"{slug}-{n}" for slug, count in slugs.items() for n in range(1, count))
    return {*slugs, *repeats, *html_attributes(page, "id|name")}


def broken_links(page, root):
    links = [span.attrs.get("href") or span.attrs.get("src") for span in spans(blocks(page))]
    broken = []
    for link in filter(None, links + html_attributes(page, "href|src")):
        scheme, host, path, _, fragment = urlsplit(link)
        if scheme or host:
            continue
        base = root if path.startswith("/") else page.parent
        target = (base / unquote(path).lstrip("/")).resolve() if path else page
        found = target.exists() and target.is_relative_to(root)
        if found and fragment and target.suffix == ".md":
            found = unquote(fragment) in anchors(target)
        if not found:
            broken.append(link)
    return broken


@cache
def functions_in(file):
    tree = ast.parse(file.read_bytes())
    return {n.name for n in ast.walk(tree) if isinstance(n, ast.FunctionDef | ast.AsyncFunctionDef)}


def named_tests(page):
    """The code spans of the `## Tests` section that look like a test or a file of tests."""
    sections = [(position, text) for position, tag, text in headings(page) if tag in ("h1", "h2")]
    start = next((position for position, text in sections if text == "Tests"), None)
    if start is None:
        return []
    end = next((position for position, _ in sections if position > start), None)
    code = [s.content for s in spans(blocks(page)[start:end]) if s.type == "code_inline"]
    return [text for text in code if re.search(r"(^|[/:])(test_|tests/)", text)]


def is_a_test(reference, root):
    path, _, function = reference.partition("::")
    file = root / path
    if not file.is_file():
        return False
    tests = {name for name in functions_in(file) if name.startswith("test_")}
    return function.partition("[")[0] in tests if function else bool(tests)


def examples(page):
    """The ```python blocks. One that cannot run is marked ```python notest."""
    return [t for t in blocks(page) if t.type == "fence" and t.info.split() == ["python"]]


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_every_relative_link_and_anchor_resolves(page):
    assert broken_links(page, ROOT) == []


@pytest.mark.parametrize("page", SPECS, ids=name_of)
def test_a_spec_names_tests_and_all_of_them_exist(page):
    references = named_tests(page)
    assert references, "needs a '## Tests' section that names `path/to/test_x.py::test_name`"
    assert [reference for reference in references if not is_a_test(reference, ROOT)] == []


@pytest.mark.parametrize("page", PACKAGE_READMES, ids=name_of)
def test_a_package_readme_has_an_example_that_runs(page):
    assert examples(page)


@pytest.mark.parametrize(
    "code",
    [
        # The blank lines make a traceback's line numbers those of the page.
        pytest.param("\n" * (t.map[0] + 1) + t.content, id=f"{name_of(page)}:{t.map[0] + 1}")
        for page in MANUAL
        for t in examples(page)
    ],
)
def test_a_python_example_runs_alone_and_offline(code, tmp_path):
    script, home, folder = tmp_path / "example.py", tmp_path / "home", tmp_path / "work"
    script.write_text(code, encoding="utf-8")
    home.mkdir()
    folder.mkdir()
    # No key or setting of whoever runs the tests reaches the example.
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    result = subprocess.run(
        [sys.executable, Path(__file__).with_name("run_offline.py"), script],
        cwd=folder,
        env={"PATH": path, "HOME": str(home), "PYTHONUTF8": "1"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
    )
    assert result.returncode == 0, result.stderr


def test_the_link_check_finds_each_kind_of_broken_link(tmp_path):
    (tmp_path / "a b.md").write_text('# The `x.y` call\n\n## Same\n\n## Same\n<a id="own"></a>\n')
    page = tmp_path / "page.md"
    page.write_text(
        "# Top\n[ok](a%20b.md#the-xy-call) [ok](/a%20b.md#same-1) [ok](a%20b.md#own) [ok](#top)\n"
        "[ok](mailto:x) `[code](no.md)`\n\n| t |\n|---|\n| [file](gone.md) |\n\n"
        '[anchor](a%20b.md#same-2) ![image](gone.png) [outside](..) [ref] <img src="gone.svg">\n\n'
        "[ref]: #nowhere\n"
    )
    expected = ["gone.md", "a%20b.md#same-2", "gone.png", "..", "#nowhere", "gone.svg"]
    assert broken_links(page, tmp_path) == expected


def test_the_spec_check_finds_a_missing_file_or_test(tmp_path):
    (tmp_path / "test_a.py").write_text("async def test_one(): ...\ndef helper(): ...\n")
    real = ["test_a.py", "test_a.py::test_one", "test_a.py::test_one[case]"]
    unreal = ["test_b.py", "test_a.py::test_two", "test_a.py::helper", "test_one"]
    listed = "".join(f"- `{reference}` holds `a_rule`\n" for reference in real + unreal)
    page = tmp_path / "spec.md"
    page.write_text(f"# Spec\n`test_x.py`\n## Tests\n{listed}## Later\n`test_y.py`\n")
    assert [name for name in named_tests(page) if not is_a_test(name, tmp_path)] == unreal
