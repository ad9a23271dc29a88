import runpy
import subprocess
import sys
from pathlib import Path

from omk_agent_core.messages import ToolResultMessage
from omk_agent_core.results import INTERRUPTED, NOT_STARTED
from omk_coding_agent.sessions import build_context, read_session
from omk_coding_agent.sessions.doctor import diagnose

DRIVER = Path(__file__).with_name("killed_runs.py")


def test_a_run_killed_at_any_file_operation_resumes_with_the_truth(tmp_path):
    subprocess.run([sys.executable, DRIVER, tmp_path], check=True)
    run = runpy.run_path(str(DRIVER))["run"]
    folders, told = list(tmp_path.iterdir()), set()
    for folder in folders:
        (folder / "ledger").touch()
        ledger = (folder / "ledger").read_text().splitlines()
        assert run(folder, ["resumed"]).kind == "completed"
        assert (folder / "ledger").read_text().splitlines() == ledger  # nothing ran again

        (path,) = folder.glob("*.jsonl")
        assert diagnose(path, "inspect").findings == []
        messages = build_context(read_session(path)).messages
        results = {m.tool_call_id: m.text for m in messages if isinstance(m, ToolResultMessage)}
        for event, call_id in map(str.split, ledger):
            finished = f"result of {call_id}"
            assert results[call_id] in (
                [finished] if event == "reported" else [finished, INTERRUPTED]
            )
        told.update(results.values())
    assert len(folders) > 50
    assert told >= {INTERRUPTED, NOT_STARTED}
