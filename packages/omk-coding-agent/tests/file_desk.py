"""A workspace with the file tools on it, and small helpers for the tests that use one."""

import os
import subprocess

from omk_agent_core.tools import ToolContext
from omk_coding_agent.bounds import Bounds
from omk_coding_agent.permissions import Answer, Permissions
from omk_coding_agent.tools.files import file_tools


class Desk:
    def __init__(self, base, *, allow=(), deny=(), answer=None, **options):
        self.root = base / "work"
        self.root.mkdir(exist_ok=True)
        self.asked = []

        async def approver(ask):
            self.asked.append(ask)
            return Answer(answer)

        permissions = Permissions(allow, deny, approver=approver if answer else None)
        self.bounds = Bounds(self.root, base / "agent", base / "temp", permissions)
        self.tools = {tool.name: tool for tool in file_tools(self.bounds, **options)}

    def put(self, name, content=""):
        return put(self.root, name, content)

    async def result(self, name, **args):
        return await run_tool(self.tools[name], args, self.root)

    async def call(self, name, **args):
        return (await self.result(name, **args)).content[0].text

    async def edit(self, path, old, new):
        return await self.call("edit", path=path, edits=[{"oldText": old, "newText": new}])


async def run_tool(tool, args, cwd):
    return await tool.execute(args, ToolContext("call", cwd, lambda _: None))


def put(root, name, content=""):
    path = root / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def git(folder, *args):
    settings = ["user.name=T", "user.email=t@example.com", "protocol.file.allow=always"]
    command = ["git", *(part for setting in settings for part in ("-c", setting)), *args]
    env = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull}
    done = subprocess.run(command, cwd=folder, env=env, check=True, capture_output=True, text=True)
    return done.stdout.strip()


def commit_all(folder):
    git(folder, "init", "-q", "--template=")
    git(folder, "add", "-A")
    git(folder, "commit", "-qm", "files", "--allow-empty")
