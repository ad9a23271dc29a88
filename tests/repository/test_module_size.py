from pathlib import Path

ROOT = Path(__file__).parents[2]
MAX_LINES = 450


def test_no_module_has_outgrown_one_job():
    sizes = {file: file.read_bytes().count(b"\n") for file in ROOT.glob("packages/*/src/**/*.py")}
    assert sizes
    assert {file: size for file, size in sizes.items() if size > MAX_LINES} == {}
