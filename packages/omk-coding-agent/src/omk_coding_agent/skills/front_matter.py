"""Front matter as people write it, which is often not valid YAML: `description: Use when: ...`,
`argument-hint: [file] [line]`. Only top-level text values are needed, each as one line."""

import re

_BLOCK = re.compile(r"\s*---+[ \t]*\n(|.*?\n)(?:---+|\.\.\.)[ \t]*(?:\n|\Z)", re.DOTALL)
_KEY = re.compile(r"""^["']?([A-Za-z][\w-]*)["']?[ \t]*:""", re.MULTILINE)
_COMMENT = r"(?:\s+#[^\n]*)?"
_SINGLE_QUOTED = re.compile(rf"'((?:[^']|'')*+)'{_COMMENT}")
_DOUBLE_QUOTED = re.compile(rf'("(?:[^"\\]|\\.)*+"){_COMMENT}', re.DOTALL)
_BLOCK_SCALAR = re.compile(r"[|>][-+\d]{0,2}[ \t]*(?:#[^\n]*)?(?:\n|\Z)")


def split_front_matter(text: str) -> tuple[dict[str, str], str]:
    """The fields, with keys in lower case and `-` for `_`, and the body."""
    block = _BLOCK.match(text)
    if not block:
        return {}, text.strip()
    _, *parts = _KEY.split(re.sub(r"(?m)^#.*\n", "", block[1]))
    if not parts and block[1].strip() and not block[1].startswith("#"):
        return {}, text.strip()  # prose between two horizontal rules
    fields = {
        key.lower().replace("_", "-"): " ".join(_scalar(value.strip()).split())
        for key, value in zip(parts[::2], parts[1::2], strict=True)
    }
    return fields, text[block.end() :].strip()


def without_comment(value: str) -> str:
    """For a name or a switch. In a sentence, `#12` is more likely meant than a comment."""
    return value.partition(" #")[0]


def _scalar(written: str) -> str:
    if header := _BLOCK_SCALAR.match(written):
        return written[header.end() :]
    if quoted := _SINGLE_QUOTED.fullmatch(written):
        return quoted[1].replace("''", "'")
    if quoted := _DOUBLE_QUOTED.fullmatch(written):
        return _unescaped(quoted[1]) if "\\" in quoted[1] else quoted[1][1:-1]
    return written


def _unescaped(quoted: str) -> str:
    import yaml  # slow to import, and rarely needed

    try:
        return str(yaml.safe_load(quoted))
    except (yaml.YAMLError, ValueError):  # a Windows path or a regular expression
        return quoted[1:-1]
