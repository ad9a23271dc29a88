"""`make demo`: both products do their main job in a temp folder, with no key and no network."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from scripted_model import ScriptedModel

EXAMPLES = Path(__file__).resolve().parent.parent / "examples"
TEST_COMMAND = "python3 -B -m unittest"


def show(*command, cwd, env=None, expect=0):
    print(f"\n$ {shlex.join(command)}", flush=True)
    done = subprocess.run(
        command,
        cwd=cwd,
        env=os.environ | (env or {}),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    if done.returncode != expect:
        sys.exit(f"{done.stdout}\nThe demo expected exit code {expect}, not {done.returncode}.")
    return done.stdout.rstrip()


def wiki(root):
    print("== okfh: register a source, and answer from the pages that rest on it")
    workspace, source = root / "observatory", root / "observatory-handbook.md"
    shutil.copy(EXAMPLES / "wiki" / source.name, source)
    print(show("okfh", "init", workspace.name, "--name", "Larkhill", "--agents", "none", cwd=root))
    print(show("okfh", "source", "add", f"../{source.name}", cwd=workspace))
    record = json.loads((workspace / ".okfh" / "manifest.jsonl").read_text())

    print("\n(An agent would now write pages from the source. The demo copies in prepared ones.)")
    pages = EXAMPLES / "wiki" / "pages"
    for page in pages.rglob("*.md"):
        text = page.read_text("utf-8").replace("SOURCE_ID", record["id"])
        (workspace / "wiki" / page.relative_to(pages)).write_text(text, "utf-8")
    question = "How much wind is too much for the dome?"
    print(show("okfh", "evidence", question, "--max-chars", "600", cwd=workspace))

    print("\n(Now the registered copy is altered, so the pages no longer have their support.)")
    with (workspace / record["path"]).open("a") as copy:
        copy.write("Any wind is fine.\n")
    print(show("okfh", "evidence", question, cwd=workspace))


def agent(root):
    print("\n== omk: fix a failing test")
    print("The model is SCRIPTED (examples/fix-the-test.json). The tools and the tests are real.")
    project, agent_dir = root / "project", root / "agent"
    shutil.copytree(EXAMPLES / "project", project)
    print(show(*TEST_COMMAND.split(), cwd=project, expect=1).splitlines()[-1])
    with ScriptedModel(json.loads((EXAMPLES / "fix-the-test.json").read_text())) as model:
        provider = {"baseUrl": model.url, "api": "openai-completions", "models": [{"id": "script"}]}
        agent_dir.mkdir()
        (agent_dir / "models.json").write_text(json.dumps({"providers": {"demo": provider}}))
        # The script's commands are known, so they may run even on a machine with no sandbox.
        (agent_dir / "settings.json").write_text('{"permissions": {"allow": ["unsandboxed"]}}')
        command = ("omk", "-p", "--verbose", "Fix the failing test.")
        print(show(*command, cwd=project, env={"OMK_CODING_AGENT_DIR": str(agent_dir)}))
    print(show(*TEST_COMMAND.split(), cwd=project).splitlines()[-1])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="omk-demo-") as folder:
        wiki(Path(folder))
        agent(Path(folder))
