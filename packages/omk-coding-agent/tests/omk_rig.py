"""A user's machine in a temp folder: a home, an agent folder, a project and a scripted server."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path

from omk_agent_core.providers import ScriptedProvider
from omk_coding_agent import Options, open_runtime
from scripted_model import ScriptedModel

OMK = str(Path(sys.executable).with_name("omk"))
PRICES = {"input": 1, "output": 2, "cacheRead": 0.1, "cacheWrite": 0}


def calls(*named_arguments):
    """A scripted server's turn: `calls(("read", {"path": "a"}), ...)`."""
    return {"tool_calls": [{"name": name, "arguments": args} for name, args in named_arguments]}


class Rig(ExitStack):
    def __init__(self, root):
        super().__init__()
        self.home, self.project = root / "home", root / "project"
        self.agent_dir = self.home / ".omk" / "agent"
        self.agent_dir.mkdir(parents=True)
        self.project.mkdir()
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        self.env = {"HOME": str(self.home), "PATH": path, "LANG": "C.UTF-8"}
        self.settings(retry={"baseDelayMs": 1})
        self.provider("mock", "http://127.0.0.1:9/v1")

    def write_json(self, name, **keys):
        path = self.agent_dir / name
        present = json.loads(path.read_text()) if path.exists() else {}
        path.write_text(json.dumps(present | keys))

    def settings(self, **keys):
        self.write_json("settings.json", **keys)

    def provider(self, name, url, **model):
        path = self.agent_dir / "models.json"
        providers = json.loads(path.read_text())["providers"] if path.exists() else {}
        models = [{"id": "scripted", "cost": PRICES, **model}]
        config = {"baseUrl": url, "api": "openai-completions", "apiKey": "test-key"}
        self.write_json("models.json", providers=providers | {name: config | {"models": models}})

    def serve(self, script, *, name="mock", loop=False, **model):
        """Start a loopback model server, and describe it in models.json."""
        server = self.enter_context(ScriptedModel(script, loop=loop))
        self.provider(name, server.url, **model)
        return server

    def run(self, *arguments, stdin="", env=(), cwd=None):
        """The installed command, to its end."""
        return subprocess.run(
            [OMK, *map(str, arguments)],
            cwd=cwd or self.project,
            env=self.env | dict(env),
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            timeout=90,
        )

    def start(self, *arguments, env=(), **streams):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        process = subprocess.Popen(
            [OMK, *map(str, arguments)],
            cwd=self.project,
            env=self.env | dict(env),
            **pipes | streams,
        )
        self.enter_context(process)
        self.callback(process.kill)
        return process

    @asynccontextmanager
    async def open(self, replies=None, *, ui=None, extensions=(), **options):
        """The SDK in this process. With `replies`, `self.model` answers in place of a server.

        `self.events` collects what the runtime emits.
        """
        self.model = None if replies is None else ScriptedProvider(replies)
        self.events = []
        options = Options(cwd=self.project, agent_dir=self.agent_dir, **options)
        async with open_runtime(options, ui=ui, provider=self.model, extensions=extensions) as omk:
            omk.subscribe(self.events.append)
            yield omk

    def emitted(self, kind):
        return [event for event in self.events if event.type == kind]

    def sessions(self):
        return sorted((self.agent_dir / "sessions").glob("*/*.jsonl"))


def json_lines(text):
    return [json.loads(line) for line in text.split("\n") if line]
