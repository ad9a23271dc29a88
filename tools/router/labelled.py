"""Reading folders of labelled prompts: a file `LABEL.txt` holds one prompt on each line."""

from pathlib import Path

HERE = Path(__file__).parent


def read_prompts(folder: Path) -> list[tuple[str, str]]:
    """Pairs of prompt and label. `⏎` stands for a line break."""
    return [
        (line.replace("⏎", "\n"), path.stem)
        for path in sorted(folder.glob("*.txt"))
        for line in path.read_text(encoding="utf-8").split("\n")
        if line
    ]
