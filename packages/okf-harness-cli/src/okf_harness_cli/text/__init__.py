"""Results as people read them. Each function yields lines, which the terminal layer makes safe."""

from collections.abc import Iterator


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def lines_of(text: str, indent: str = "") -> Iterator[str]:
    for line in text.replace("\r\n", "\n").strip("\n").split("\n"):
        yield f"{indent}{line}" if line else indent.rstrip()
