"""A small OKF workspace, and ways to look at what a run did to it."""

import shutil
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from okf_harness_core import Workspace
from omk_agent_core.messages import ToolResultMessage
from omk_coding_agent.runner.ui import Ui

DOME, FERRY = "wiki/topics/dome.md", "wiki/topics/ferry.md"
SECRET = "thirty-five knots"
"""Only the dome's page says it, and that is the page that tests seal."""
FERRY_QUESTION = "When does the ferry leave?"


class Person(Ui):
    def __init__(self, *answers):
        self.answers, self.asked, self.told = list(answers), [], []

    async def confirm(self, title, message, *, timeout=None):
        self.asked.append((title, message))
        return self.answers.pop(0)

    def notify(self, message, kind="info"):
        self.told.append(message)


def page(title, body, keys="", kind="Topic"):
    return f"---\ntype: {kind}\ntitle: {title}\n{keys}---\n\n{body}\n"


@cache
def _template():
    folder = TemporaryDirectory()
    workspace = Workspace.create(Path(folder.name, "wiki"), "Island")
    root = workspace.root
    for name, body in (("dome", f"The dome closes in wind above {SECRET}."),
                       ("ferry", "The ferry leaves at 06:20.")):  # fmt: skip
        original = Path(folder.name, f"{name}.txt")
        original.write_text(f"Notes on the {name}.\n")
        id_ = workspace.add_source(original).data.source.id
        own = f"okfh:\n  source_id: {id_}\n"
        (root / f"wiki/references/{name}-notes.md").write_text(
            page(f"Notes {name[0]}", "A summary.", own, "Reference")
        )
        citations = f"\n\n# Citations\n\n- [Notes](/references/{name}-notes.md)"
        (root / f"wiki/topics/{name}.md").write_text(page(name.title(), body + citations))
        for section, target in (("references", f"{name}-notes.md"), ("topics", f"{name}.md")):
            with (root / f"wiki/{section}/index.md").open("a") as index:
                index.write(f"- [{name}]({target})\n")
    workspace.checkpoint("Two sources.")
    return folder, root


def make_wiki(root):
    shutil.copytree(_template()[1], root, dirs_exist_ok=True)
    return Workspace(root)


def seal_dome(workspace):
    copy = workspace.root / workspace.sources()[0].path
    copy.chmod(0o644)
    copy.write_text("Altered.\n")


def files(root):
    """Every file but those that can be made again, or that an abort keeps."""
    skipped = (".git/", ".okfh/cache/", ".okfh/backups/")
    named = {path.relative_to(root).as_posix(): path for path in root.rglob("*") if path.is_file()}
    return {name: path.read_bytes() for name, path in named.items() if not name.startswith(skipped)}


def results(rig):
    return [m for m in rig.model.requests[-1].messages if isinstance(m, ToolResultMessage)]


def sent(rig):
    return "\n".join(repr((each.system_prompt, each.messages)) for each in rig.model.requests)
