"""How the Wall reads a diff, matches a scope and spots a credential."""

import itertools
import os
import shutil
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from omk_adaptorch_wpl.wall.diff import read_patch
from omk_adaptorch_wpl.wall.scope import paths_outside
from omk_adaptorch_wpl.wall.secrets import secret_in
from wpl_samples import adding

BEFORE = {
    "src/a.sql": b"-- a/comment\nkeep\n",
    "LICENSE": b"terms\n",
    "old name.txt": b"moved as it is\n" * 9,
    "logo and icon.png": b"\0\1",
    "run.sh": b"true\n",
    "a/b/x y": b"1\n",
}
AFTER = {
    "src/a.sql": b"++ b/not-a-file\nkeep\n",
    "dir b/new name.txt": BEFORE["old name.txt"],
    "logo and icon.png": b"\0\2",
    "run.sh": b"true\n",
    "a/b/x y": b"2",
    '문서/"q"\t.md': b"new\r\n",
    "b/new": b"other\n",
    "empty": b"",
}


@pytest.fixture(scope="module")
def git(tmp_path_factory):
    if not shutil.which("git"):
        pytest.skip("needs git")
    folder = tmp_path_factory.mktemp("repository")

    def run(*arguments):
        env = {"PATH": os.environ["PATH"], "HOME": str(folder), "GIT_CONFIG_NOSYSTEM": "1"}
        return subprocess.check_output(["git", *arguments], cwd=folder, env=env).decode()

    run("init", "-q")
    trees = []
    for files in (BEFORE, AFTER):
        run("rm", "-rfq", "--ignore-unmatch", ".")
        for name, content in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
        (folder / "run.sh").chmod(0o755 if files is AFTER else 0o644)
        run("add", ".")
        trees.append(run("write-tree").strip())
    return lambda *options: run(*options, "--cached", trees[0])


@pytest.mark.parametrize(
    "command",
    [
        "diff",
        "diff --binary",
        "diff -U0 --no-renames",
        "diff -R",
        "-c core.quotePath=false diff",
        "-c diff.mnemonicPrefix=true diff",
    ],
)
def test_every_path_that_git_changed_is_read_from_its_diff(git, command):
    diff = git(*command.split())
    for saved in (diff, "\ufeff" + diff.replace("\n", "\r\n")):
        assert read_patch(saved).paths == tuple(sorted({*BEFORE, *AFTER}))


def test_a_name_that_may_or_may_not_have_a_prefix_is_read_both_ways(git):
    assert set(read_patch(git("diff", "--no-prefix")).paths) >= {*BEFORE, *AFTER, "new"}


@pytest.mark.parametrize(
    ("diff", "paths"),
    [
        ("--- a/x\t2026-03-01 10:00:00\n+++ b/x\t2026-03-01 10:00:01\n", ["x"]),
        ("--- a/x 2026-03-01 10:00:00\n+++ /dev/null\n", ["x", "x 2026-03-01 10:00:00"]),
        ("--- a/LICENSE\n+++ /dev/null\n@@ -1 +0,0 @@\n-terms\n", ["LICENSE"]),
        ("+++ b/src/../ci.yml\n@@\n+x\n", ["ci.yml"]),
        ("*** a/x\n--- b/x\n***************\n*** 1 ****\n! a\n--- 1 ----\n! b\n", ["x"]),
        ("Binary files a/x.png and b/x.png differ\n", ["x.png"]),
        ('--- "a/\\q"\n+++ "b/\\q"\n', ['"a/\\q"', '"b/\\q"']),
        ("--- src/x\n+++ src/x\n", ["src/x"]),
        ("--- a/src/x\n+++ b/src/x\n--- src/y\n+++ src/y\n", ["src/x", "src/y", "y"]),
        ("I changed the file.", []),
    ],
)
def test_other_forms_of_diff_are_read_too(diff, paths):
    assert list(read_patch(diff).paths) == paths


@pytest.mark.parametrize("second_hunk", ["@@ -1 +1 @@", "@@"])
def test_wrong_line_counts_hide_no_file_and_no_added_line(second_hunk):
    for old, new in itertools.product(range(7), repeat=2):
        diff = f"--- a/one\n+++ b/one\n@@ -1,{old} +1,{new} @@\n-a\n+b\n+c\n"
        patch = read_patch(f"{diff}--- a/two\n+++ b/two\n{second_hunk}\n-d\n+e\n")
        added = {(line.path, line.text) for line in patch.added_lines}
        assert patch.paths == ("one", "two")
        assert added >= {("one", "b"), ("one", "c"), ("two", "e")}


@given(
    st.lists(st.sampled_from([*'+-"\\ \n/abé\udc80', "--- ", "+++ ", "diff --git ", "@@ -1 +1 @@"]))
)
def test_no_text_makes_the_reader_fail(pieces):
    assert "src/a.py" in read_patch(adding("x") + "".join(pieces)).paths


@pytest.mark.parametrize(
    ("entry", "inside", "outside"),
    [
        (
            "src/**",
            ["src/a", "src/.x/b"],
            ["src/../ci.yml", "srcs/a", "/src/a", "src/x\\..\\..\\c"],
        ),
        ("src", ["src/a/b", "./src//a"], ["src2/a", "SRC/a", "src\\a"]),
        ("./docs/a.md", ["docs/a.md"], ["docs/a.mdx"]),
        ("**/*.md", ["a.md", "x/y/a.md"], ["setup.py", "a.md/run.sh", "../a.md", "/a.md"]),
        ("src/*.py", ["src/a.py"], ["src/x/a.py", "src/a.pyc"]),
        ("pkg/*/src/", ["pkg/a/src/x/y"], ["pkg/a/b/src/x"]),
        ("a/**/t?.[ch]", ["a/t1.c", "a/b/c/t2.h"], ["a/t12.c", "a/t1.o"]),
        ("app/[id]/**", ["app/[id]/page.tsx"], ["app/id/page.tsx"]),
        ("cafe\u0301", ["café/menu"], ["cafe/menu"]),
        (".", ["a", ".github/ci.yml"], ["../a", "/etc/a"]),
        ("/project/src", ["/project/src/a"], ["project/src/a", "/project/src/../a"]),
    ],
)
def test_a_scope_entry_is_a_file_a_directory_or_a_real_glob(entry, inside, outside):
    assert paths_outside([*inside, *outside], [entry]) == outside


# Assembled here, so that this file does not look as if it held credentials.
RANDOM = "q7Zp" * 6


@pytest.mark.parametrize(
    ("line", "path"),
    [
        ("-----BEGIN OPENSSH " + "PRIVATE KEY-----", "id"),
        (f"client = Client('sk-proj-{RANDOM}')", "a.py"),
        (f"token: ghp_{RANDOM}", "notes.md"),
        (f"xoxb-1234-{RANDOM}", "a.js"),
        (f'const apiKey = "{RANDOM}";', "a.ts"),
        (f'SECRET_KEY: str = "{RANDOM}"', "a.py"),
        ('{"db_password": "hunter2"}', "a.json"),
        ("config['password'] = 'hunter2'", "a.py"),
        ('password = "$up3r!x"', "a.py"),
        ("DB_PASSWORD=opensesame", "app/.env.local"),
        ("  password: opensesame", "deploy.yaml"),
        (f"export API_KEY={RANDOM}", "README.md"),
        ("url = 'postgres://app:hunter2@db/app'", "a.py"),
    ],
)
def test_a_credentials_value_is_found(line, path):
    assert secret_in(line, path)


@pytest.mark.parametrize(
    ("line", "path"),
    [
        ("const port = process.env.PORT;", "a.js"),
        ("const apiKey = process.env.API_KEY;", "a.js"),
        (".env", ".gitignore"),
        ("PORT=3000", ".env"),
        ("password = getpass('Password: ')", "a.py"),
        ("api_key = os.environ['API_KEY']", "a.py"),
        ("def login(password: str, api_key: str | None = None):", "a.py"),
        ("connect(password=password1, API_KEY=API_KEY)", "a.py"),
        ('if password == "something":', "a.py"),
        ('password = ""', "a.py"),
        ('PASSWORD = "password"', "fields.py"),
        ('api_key = "OPENAI_API_KEY"', "a.py"),
        ('"password": "Enter your password"', "en.json"),
        ("password: ${{ secrets.PASSWORD }}", "ci.yml"),
        ('PASSWORD="$db_secret"', "deploy.sh"),
        ("API_KEY=your-key-here", ".env.example"),
        ("url = f'postgres://{user}:{password}@db'", "a.py"),
        ("import task-runner-2024-edition-extras, sk-learn-compatible-estimators", "a.txt"),
    ],
)
def test_a_mere_name_or_placeholder_is_not_a_credential(line, path):
    assert secret_in(line, path) is None
