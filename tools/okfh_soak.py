#!/usr/bin/env python3
"""Soak okfh's writers: many at once beside readers, then killed at random moments.

    okfh_soak.py [--writers 32] [--kills 200] [--seed 1]

Runs the okfh that is installed beside this interpreter, on POSIX. Exits 1 at the first loss.
"""

import argparse
import collections
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from okf_harness_core import OkfError, Workspace
from okf_harness_core.files import PENDING_COMMIT, PENDING_EDIT, PENDING_SOURCE
from okf_harness_core.lock import write_lock

OKFH = str(Path(sys.executable).with_name("okfh"))
RULES = "\nMy own rule, which must survive.\n"


def succeed(*arguments):
    done = subprocess.run([OKFH, *map(str, arguments), "--json"], capture_output=True, text=True)
    assert done.returncode == 0, (arguments, done.stdout, done.stderr)
    return json.loads(done.stdout)["data"]


def concurrent_adds(folder, writers):
    """Returns how many reads were made while the writers ran."""
    workspace = Workspace.create(folder / "concurrent", "Concurrent")
    where = ("--workspace", workspace.root)
    finished = threading.Event()

    def add(number):
        path = folder / f"note {number}.txt"
        path.write_text(f"Note {number}\n" * 1000)
        return succeed("source", "add", path, *where)["source"]

    def read(*command):
        reads = 0
        while not (reads and finished.is_set()):
            succeed(*command, *where)
            reads += 1
        return reads

    with ThreadPoolExecutor(writers + 3) as pool:
        commands = (["check"], ["source", "list"], ["evidence", "note"])
        readers = [pool.submit(read, *command) for command in commands]
        try:
            added = list(pool.map(add, range(writers)))
        finally:
            finished.set()
    assert sorted(s["id"] for s in added) == [s.id for s in workspace.sources()]
    assert len({source["path"] for source in added}) == writers
    assert workspace.check().status == "ready"
    return sum(reader.result() for reader in readers)


class Victim:
    """A workspace, and each writing command with what must hold after it is cut short.

    A command's method yields its arguments, and checks the workspace when it is resumed.
    """

    def __init__(self, folder, chance):
        self.folder = folder
        self.chance = chance
        self.workspace = Workspace.create(folder / "killed", "Killed")
        self.root = self.workspace.root
        self.serial = 0
        self.states = {}
        with (self.root / "AGENTS.md").open("a") as file:
            file.write(RULES)
        self.save()

    def files(self):
        return {
            path: path.read_bytes()
            for folder in ("wiki", "raw")
            for path in (self.root / folder).rglob("*")
            if path.is_file()
        }

    def save(self):
        self.states[self.workspace.checkpoint("Still sound.").id] = self.files()

    def new_input(self, name=None):
        self.serial += 1
        path = self.folder / (name or f"input-{self.serial}.bin")
        path.write_bytes(self.chance.randbytes(self.chance.choice([100, 100_000])))
        return path

    def add(self):
        path, before = self.new_input(), self.workspace.sources()
        yield ["source", "add", path]
        assert self.workspace.sources()[: len(before)] == before
        source = self.workspace.add_source(path).data.source
        assert self.workspace.sources() == [*before, source]
        assert (self.root / source.path).read_bytes() == path.read_bytes()

    def reconcile(self):
        name = f"revised-{self.serial}.txt"
        pair = [self.workspace.add_source(self.new_input(name)).data.source.id for _ in range(2)]
        yield ["source", "reconcile", *pair, "--note", "Revised."]
        self.workspace.reconcile(*pair, "Revised.")

    def checkpoint(self):
        for _ in range(3):
            self.serial += 1
            name = f"page-{self.serial}.md"
            (self.root / "wiki/topics" / name).write_text(f"---\ntype: Topic\n---\n{name}\n")
            with (self.root / "wiki/topics/index.md").open("a") as index:
                index.write(f"- [Page]({name})\n")
        before = self.files()
        yield ["checkpoint", "--judgment", "Three pages."]
        assert self.files() == before

    def restore(self):
        before, target = self.files(), self.chance.choice(list(self.states))
        yield ["restore", target]
        assert self.files() in (before, self.states[target])

    def ingesting(self):
        """A planned ingest whose reference page is written, and the files before the page."""
        source = self.workspace.add_source(self.new_input()).data.source.id
        self.workspace.plan_ingest(source)
        before = self.files()
        page = f"---\ntype: Reference\nokfh:\n  source_id: {source}\n---\nA summary.\n"
        (self.root / f"wiki/references/{source}.md").write_text(page)
        with (self.root / "wiki/references/index.md").open("a") as index:
            index.write(f"- [Source]({source}.md)\n")
        return source, before

    def plan(self):
        source, before = self.workspace.add_source(self.new_input()).data.source.id, self.files()
        yield ["ingest", "plan", source]
        assert self.workspace.plan_ingest(source).started
        assert self.files() == before

    def finish(self):
        source, _ = self.ingesting()
        written = self.files()
        yield ["ingest", "finish", source]
        assert self.workspace.finish_ingest(source).data.accepted
        assert self.files() == written

    def abort(self):
        source, before = self.ingesting()
        yield ["ingest", "abort", source]
        with suppress(OkfError):
            self.workspace.abort_ingest(source)
        assert self.files() == before
        assert list(self.root.glob(f".okfh/backups/ingest/*/wiki/references/{source}.md"))

    def retract(self):
        source, _ = self.ingesting()
        yield ["source", "retract", source, "--yes"]
        self.workspace.retract(source, confirmed=True)
        assert self.workspace.read(f"references/{source}").data.withheld
        self.workspace.retract(source, undo=True)

    def move(self):
        source, _ = self.ingesting()
        count = len(self.files())
        yield ["mv", f"references/{source}", f"references/moved-{source}"]
        assert len(self.files()) == count

    def install(self):
        for skill in self.root.glob(".*/skills/okf-harness/references/*.md"):
            skill.write_text("Out of date.\n")
        yield ["agent", "install", "all"]
        assert not self.workspace.install_guidance("all").conflicts

    def pin(self):
        config = self.root / "okfh.config.yaml"
        pinned = f"version: {self.workspace.config().runtime_version}"
        config.write_text(config.read_text().replace(pinned, "version: 0.8.1"))
        yield ["adopt-runtime", "--upgrade"]
        assert self.workspace.config().name == "Killed"

    def graph(self):
        yield ["graph"]
        json.loads(self.workspace.write_graph().report.backlinks_path.read_bytes())

    def init(self):
        self.serial += 1
        fresh = Workspace(self.folder / f"fresh-{self.serial}")
        yield ["init", fresh.root, "--name", "Fresh", "--agents", "all"]
        try:
            fresh.init("Fresh")
        except OkfError as error:
            assert error.code == "INIT_NOT_EMPTY"  # noqa: PT017
        assert fresh.check().status == "ready"
        fresh.checkpoint("It works.")

    def verify(self):
        assert self.workspace.check().status == "ready", self.workspace.check()
        assert RULES in (self.root / "AGENTS.md").read_text()
        assert set(self.states) <= {entry.id for entry in self.workspace.history()}
        self.save()


def random_kills(folder, kills, seed):
    """Returns how many kills hit each command, and how many left a write half done."""
    chance = random.Random(seed)
    victim = Victim(folder, chance)
    steps = [victim.add, victim.checkpoint, victim.restore] * 2
    steps += [victim.reconcile, victim.install, victim.pin, victim.graph, victim.init]
    steps += [victim.plan, victim.finish, victim.abort, victim.retract, victim.move]
    durations = {}
    tally = collections.Counter()
    half_done = 0
    while tally.total() < kills:
        step = chance.choice(steps)
        name, stages = step.__name__, step()
        command = [OKFH, *map(str, next(stages))]
        quiet = subprocess.DEVNULL
        started = time.monotonic()
        process = subprocess.Popen(
            command, cwd=victim.root, stdout=quiet, stderr=quiet, start_new_session=True
        )
        try:
            # The first half of a run is start-up, where a kill proves nothing.
            status = process.wait(durations.get(name, 0.15) * chance.uniform(0.5, 1))
            assert status == 0, command
            durations[name] = time.monotonic() - started
        except subprocess.TimeoutExpired:
            # Killing okfh alone leaves its Git running; killing the group leaves Git's locks.
            send = chance.choice([os.kill, os.killpg])
            with suppress(ProcessLookupError):
                send(process.pid, chance.choice([signal.SIGKILL] * 3 + [signal.SIGINT]))
            tally[name] += process.wait() != 0
            durations[name] = durations.get(name, 0.15) * 1.05
        pending = PENDING_COMMIT, PENDING_EDIT, PENDING_SOURCE
        half_done += any((victim.root / path).exists() for path in pending)
        # On a busy machine an orphaned Git can outlast the two seconds that a reader waits.
        with write_lock(victim.root):
            pass
        victim.workspace.status()
        next(stages, None)
        victim.verify()
    return tally, half_done


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--writers", type=int, default=32)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        reads = concurrent_adds(Path(folder), args.writers)
        print(f"{args.writers} concurrent registrations succeeded beside {reads} reads.")
        tally, half_done = random_kills(Path(folder), args.kills, args.seed)
        print(f"{tally.total()} kills lost nothing; {half_done} left a write to be settled.")
        print(", ".join(f"{name} {number}" for name, number in tally.most_common()))


if __name__ == "__main__":
    main()
