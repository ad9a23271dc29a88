"""Spot credentials in added lines. A name such as `password` is never enough: a value must show.

Every repetition that could be retried is bounded, so a long minified line costs linear time.
"""

import re

_SHAPES = {
    "a private key": re.compile(r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY(?: BLOCK)?-----"),
    "an access token": re.compile(
        r"(?<![A-Za-z0-9])(?:sk-(?=[\w-]{0,60}\d)[\w-]{16}|gh[pousr]_[A-Za-z0-9]{20}"
        r"|sk-[A-Za-z]{20}|github_pat_\w{20}|xox[a-z]-(?=[\w-]{0,60}\d)[\w-]{10}"
        r"|AKIA[A-Z0-9]{16})",
        re.ASCII,
    ),
}
_ASSIGNMENT = re.compile(
    r"""
    (?P<name>api[_-]?key|secret(?:[_-]?access)?[_-]?key|client[_-]?secret|passw(?:or)?d
            |(?:access|auth)[_-]?token)
    ["'\]]{0,2}
    (?:\s{0,4}:\s{0,4}[\w&\[\]| ]{1,30}(?==))?  # A type annotation.
    (?P<operator>\s{0,40}(?::=|=>|=(?!=)|:)\s{0,40})
    (?:[bru]?(?P<quote>["'`])(?P<literal>.{0,200}?)(?P=quote)|(?P<bare>[^\s,;]{1,200}))
    """,
    re.IGNORECASE | re.VERBOSE,
)
_URL_PASSWORD = re.compile(r"://[^\s:/@]{0,100}:([^\s/@]{1,200})@")
_PLACEHOLDER = re.compile(
    r"""
    ^[%<{(\[/~] | [$#][{(] | \{\{ | \.\.\. | \s | ^(.)\1*$
    | ^[$!*&][a-z_-]+\d*$  # A shell variable, or a YAML tag or alias.
    | ^(?-i:[A-Z]+(?:_[A-Z]+)+)$  # The name of a variable.
    | ^(?:string|secret|required|optional|undefined|redacted)$
    | ^[a-z_.-]{0,20}(?:password|passwd|api[_-]?key|secret[_-]?key|token)$
    | example|placeholder|change[_-]?me|dummy|^your[_-]|^(?:not|no)[_-]
    """,
    re.IGNORECASE | re.VERBOSE,
)
# Where a bare word after `=` or `:` is a value, not a variable.
_SETTINGS_FILE = re.compile(
    r"(?:^|/)(?:\.env[^/]*|Dockerfile|\.[a-z]+rc|credentials)$"
    r"|\.(?:env|ya?ml|ini|cfg|conf|properties|sh|bash|zsh)$",
    re.IGNORECASE,
)
MIN_SECRET_LENGTH = 6


def secret_in(line: str, path: str) -> str | None:
    """What kind of credential the line seems to hold. The value is never returned."""
    for kind, shape in _SHAPES.items():
        if shape.search(line):
            return kind
    if any(_is_real(found[1]) for found in _URL_PASSWORD.finditer(line)):
        return "a password in a URL"
    if any(_is_real(_value_of(found, path)) for found in _ASSIGNMENT.finditer(line)):
        return "a literal key or password"
    return None


def _value_of(assignment: re.Match[str], path: str) -> str:
    if assignment["quote"]:
        return assignment["literal"]
    bare = assignment["bare"]
    if _SETTINGS_FILE.search(path):
        return bare
    is_shell_style = assignment["name"].isupper() and assignment["operator"] == "="
    return bare if is_shell_style and re.fullmatch(r"[\w+/=-]*\d[\w+/=-]*", bare) else ""


def _is_real(value: str) -> bool:
    return len(value) >= MIN_SECRET_LENGTH and not _PLACEHOLDER.search(value)
