"""Install the packages as users would, outside the checkout, and run their main jobs.

    make check-installs

It installs from wheels with pip, each library alone, and from the committed tree's git URL with
`uv tool install`. It downloads dependencies, so it is not part of `make test`.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SIBLINGS = {
    "omk-protocol": [],
    "omk-agent-core": [],
    "omk-adaptorch-wpl": ["omk-protocol"],
    "okf-harness-core": [],
    "okf-harness-cli": ["okf-harness-core"],
    "omk-coding-agent": ["omk-agent-core", "omk-protocol", "okf-harness-core"],
}
COMMANDS = ("omk-coding-agent", "okf-harness-cli")
IMPORT_ALL = "import {0} as p; [getattr(p, name) for name in getattr(p, '__all__', ())]"


def run(*command, **environment):
    env = os.environ | {name: str(value) for name, value in environment.items()}
    subprocess.run(command, check=True, cwd=tempfile.gettempdir(), env=env, stdout=subprocess.PIPE)


def demo(*folders):
    path = os.pathsep.join([*map(str, folders), os.defpath, str(Path(sys.base_prefix, "bin"))])
    run(sys.executable, ROOT / "tools" / "demo.py", PATH=path)


def main(scratch):
    run("uv", "build", "--project", ROOT, "--all-packages", "--wheel", "-q", "-o", scratch)
    for package, siblings in SIBLINGS.items():
        names = (name.replace("-", "_") for name in (package, *siblings))
        wheels = [next(scratch.glob(f"{name}-*.whl")) for name in names]
        python = scratch / package / "bin" / "python"
        run(sys.executable, "-m", "venv", scratch / package)
        run(python, "-m", "pip", "install", "--quiet", *wheels)
        run(python, "-c", IMPORT_ALL.format(package.replace("-", "_")))
        print(f"{package} installs and imports alone")
    demo(*(scratch / package / "bin" for package in COMMANDS))
    print("Both commands do their main job from wheels")

    tools = {"UV_TOOL_DIR": scratch / "tools", "UV_TOOL_BIN_DIR": scratch / "bin"}
    for package in COMMANDS:
        url = f"git+{ROOT.as_uri()}#subdirectory=packages/{package}"
        run("uv", "tool", "install", "--quiet", "--python", sys.executable, url, **tools)
    demo(scratch / "bin")
    print("Both commands do their main job from a git URL")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
