"""Both products end to end, as the demo and the soak run them."""

import os
import subprocess
import sys
from pathlib import Path

import omk_soak

ROOT = Path(__file__).parent.parent


def test_the_demo_answers_withholds_and_fixes_the_test():
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    command = [sys.executable, ROOT / "tools" / "demo.py"]
    shown = subprocess.check_output(command, env=os.environ | {"PATH": path}, text=True)
    assert shown.index("35 km/h") < shown.index("withheld") < shown.index("SCRIPTED")
    assert shown.rstrip().endswith("OK")


def test_runs_killed_at_random_moments_resume_whole():
    assert omk_soak.soak(runs=3, seed=1) == []
