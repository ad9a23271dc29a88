"""Running one check, where nothing that the model left behind can reach it."""

import hashlib
import os
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import anyio
from msgspec.structs import replace

from omk_agent_core.records import Record
from omk_agent_core.tools import ToolError
from omk_coding_agent.permissions import DeniedError
from omk_coding_agent.runner.ports.verifier import Receipt
from omk_coding_agent.runner.services import Services
from omk_coding_agent.storage import temp_folder
from omk_coding_agent.tools.shell import Shell
from omk_coding_agent.verification.watch import Watch
from omk_coding_agent.workspace.disk import real_path
from omk_protocol import timestamp


class CheckRun(Record, frozen=True):
    receipt: Receipt
    output: str = ""
    refusal: str = ""
    hopeless: bool = False
    """It was refused for a reason that the model cannot remove."""

    def describe(self, fingerprint: str, rewritten: str) -> str:
        receipt = self.receipt
        if receipt.status == "refused":
            return f"not run: {self.refusal}"
        if receipt.workspace_before != receipt.workspace_after:
            return f"it changes files that are not ignored: {rewritten or 'see git status'}"
        if not receipt.describes(fingerprint):
            return "files changed after it ran"
        seconds = f"{receipt.duration_ms / 1000:.1f} s"
        if receipt.status == "timeout":
            return f"timed out after {seconds}"
        return f"exit code {receipt.exit_code} after {seconds}"


class Checks:
    """`keep` is given every receipt, also that of a check that is aborted."""

    def __init__(
        self, services: Services, watch: Watch, timeout_ms: int, keep: Callable[[Receipt], None]
    ) -> None:
        self._services = services
        self._watch = watch
        self._timeout = timeout_ms / 1000
        self._keep = keep
        self._state_dir = real_path(services.places.state_dir / "checks")

    async def run(self, command: str, fingerprint: str) -> CheckRun:
        """`fingerprint` is that of the workspace now."""
        started, clock = datetime.now(UTC), time.monotonic()

        def receipt(output: str) -> Receipt:
            duration_ms = round((time.monotonic() - clock) * 1000)
            data = self._services.redactor.text(output).encode(errors="replace")
            return Receipt(
                receipt_id=f"receipt-{os.urandom(6).hex()}",
                command=self._services.redactor.text(command),
                status="refused",
                started_at=timestamp(started),
                finished_at=timestamp(started + timedelta(milliseconds=duration_ms)),
                duration_ms=duration_ms,
                workspace_before=fingerprint,
                output_sha256=hashlib.sha256(data).hexdigest(),
                output_bytes=len(data),
            )

        try:
            if names := ", ".join(self._watch.replaced_programs().values()):
                refusal = f"a program that it may start has been replaced: {names}"
                return self._kept(CheckRun(receipt(""), refusal=refusal))
            async with self._shell() as shell:
                result = await shell.run(command, timeout=self._timeout)
            made = replace(
                receipt(result.output),
                status="timeout"
                if result.cancelled
                else "failed"
                if result.exit_code
                else "passed",
                exit_code=result.exit_code,
                workspace_after=await self._watch.snapshots.fingerprint(),
            )
        except (DeniedError, ToolError) as error:
            return self._kept(CheckRun(receipt(""), refusal=str(error).rstrip("."), hopeless=True))
        except anyio.get_cancelled_exc_class():
            self._keep(replace(receipt(""), status="aborted"))
            raise
        return self._kept(CheckRun(made, result.output))

    def _kept(self, run: CheckRun) -> CheckRun:
        self._keep(run.receipt)
        return run

    @asynccontextmanager
    async def _shell(self) -> AsyncIterator[Shell]:
        """Its processes have all ended when the block is left."""
        bytecode = self._state_dir / "cache" / "bytecode"
        _forget_bytecode(bytecode, Path("/"), self._services.places.cwd)
        with temp_folder(self._services.places.agent_dir) as temp_dir:
            variables = {"PYTHONPYCACHEPREFIX": str(bytecode)}
            shell = self._services.shell.apart(self._state_dir, temp_dir, variables)
            self._services.ui.set_status("verification", "running checks")
            try:
                yield shell
            finally:
                self._services.ui.set_status("verification", None)
                await shell.aclose()


def _forget_bytecode(mirror: Path, source: Path, workspace: Path) -> None:
    """Python trusts bytecode whose source has the same size and second. That of libraries stays.

    `mirror` holds the bytecode of the folder `source`. A check may have left links in it.
    """
    real = real_path(source)
    if mirror.is_symlink():
        mirror.unlink(missing_ok=True)
    elif real == workspace or not os.path.exists(real / "pyvenv.cfg"):
        is_own = real.is_relative_to(workspace)
        with suppress(FileNotFoundError), os.scandir(mirror) as entries:
            for entry in entries:
                if entry.is_dir():
                    _forget_bytecode(mirror / entry.name, source / entry.name, workspace)
                elif is_own:
                    Path(entry.path).unlink(missing_ok=True)
