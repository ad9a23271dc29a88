"""Takes secrets out of text that omk stores or exports for others to read.

It is never applied to a prompt, to the messages of a session file or to a user's file. Every
pattern starts at a fixed prefix or a word boundary and never backtracks far, so time is linear.
"""

import re
from collections.abc import Iterable, Mapping
from typing import Any
from urllib.parse import quote

MARK = "[REDACTED]"
MIN_SECRET_LENGTH = 8
"""A known value that is shorter would match ordinary words."""

_KEY_SHAPES = (
    r"sk-(?=[\w-]{0,64}?[0-9A-Z])[\w-]{20,}+",
    r"[sr]k_(?:live|test)_\w{16,}+",
    r"whsec_\w{24,}+",
    r"AIza[\w-]{30,}+",
    r"ya29\.[\w.-]{20,}+",
    r"gh[opsur]_[A-Za-z0-9]{20,}+",
    r"github_pat_\w{22,}+",
    r"glpat-[\w-]{20,}+",
    r"xox[a-z]-[\w-]{10,}+",
    r"(?:AKIA|ASIA)[0-9A-Z]{16}\b",
    r"(?:hf_|npm_|gsk_|xai-|csk-)[A-Za-z0-9]{30,}+",
    r"(?:nvapi-|pypi-AgE)[\w-]{30,}+",
    r"eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*+",
)
_SECRET_NAME = (
    r"(?:api[_-]?key|(?:access|private|secret|signing|encryption|master|auth)[_-]?key"
    r"|token|secret|passw(?:or)?d|passphrase)"
)
_PLACEHOLDER = r"[$<{%*\[]|\.\.\.|(.)\1*\Z|[A-Z]++(?:_[A-Z0-9]++)++\Z"
_NAME_WITH_DIGITS = (  # self.oauth2_token, Ed25519PrivateKey
    r"[A-Za-z_]++\d{0,2}(?:[._][A-Za-z_]*+\d{0,2})++|[A-Z][A-Za-z]*+\d++(?:[A-Z][a-z]{2,}+)++"
)
_NAME_HINTS = ("key", "token", "secret", "pass")
_VALUE = r"[\w.~%+/=@!#^*-]"

# A pattern runs only on text that holds one of its hints. Its group `secret` always goes; any
# other goes if it does not look like code. A value is consumed, never looked past, even when it
# stays: so no text is scanned twice.
_RULES: tuple[tuple[tuple[str, ...], str], ...] = (
    (
        ("private key",),
        r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----(?:\s|\\[rn])*+"
        r"(?P<secret>(?:[A-Za-z0-9+/=]{16,}+|Proc-Type:)(?:(?:[^-]|-(?!----)){0,8192}+(?=-----END)"
        r"|(?:(?:\s|\\[rn])++[A-Za-z0-9+/=]{16,}+)*+))",
    ),
    (("",), rf"(?:(?<![\w-])|(?<=\\[nrt]))(?P<secret>{'|'.join(_KEY_SHAPES)})"),
    (("://",), r"""://[^\s/:@"'<>]{0,256}+:(?![$<{])(?P<secret>[^\s/"'<>]{1,256})@"""),
    (("://",), r"://(?P<secret>[\w-]{20,256}+)@"),
    (
        ("authorization",),
        r"""(?i)authorization\\?["']?[ \t]{0,8}[:=][ \t]{0,8}\\?["']?(?:bearer|basic|token) """
        r"(?-i:(?![A-Z]++(?:_[A-Z]++)++\b))(?P<secret>[\w.~+/=-]{8,}+)",
    ),
    (("bearer ",), r"(?i)\bbearer (?P<guess>[\w.~+/=-]{16,}+)"),
    (("cookie: ",), r"""(?i)\bcookie: (?P<secret>[\w.-]{1,64}+=[^\r\n"']++)"""),
    (
        ("key=", "sig=", "signature=", "token=", "secret=", "password="),
        rf"(?i)[?&](?:key|sig|(?:x-amz-)?signature|[\w-]{{0,32}}?{_SECRET_NAME})="
        r"(?P<secret>[\w.~%+/=-]{8,}+)",
    ),
    (
        _NAME_HINTS,
        rf"(?i)--(?=[a-z])[\w-]{{0,32}}?{_SECRET_NAME}"
        rf"(?:=(?P<secret>{_VALUE}{{4,}}+)| (?P<guess>{_VALUE}++))",
    ),
    (
        ("key=", "token=", "secret=", "password=", "passwd="),
        rf"(?:_KEY|TOKEN|SECRET|PASSW(?:OR)?D)=(?![=/~.])(?P<variable>{_VALUE}{{6,}}+[(\[,)]?)",
    ),
    (
        _NAME_HINTS,
        rf"""(?i){_SECRET_NAME}\\?["']?[ \t]{{0,16}}(?::=|=>|[:=])[ \t]{{0,16}}"""
        rf"""(?:\\?["'](?P<quoted>[^\s"'\\]{{6,}}+)\\?["']|(?P<guess>{_VALUE}++[(\[]?))""",
    ),
)


def _looks_random(word: str) -> bool:
    """Unlike a name, a number or a type: letters with digits among them."""
    if len(word) < 7 or not re.search(r"[A-Za-z]", word) or not re.search(r"\d", word):
        return False
    return not re.fullmatch(_NAME_WITH_DIGITS, word) and (len(word) >= 8 or word.islower())


def _is_secret(match: re.Match[str]) -> bool:
    group = match.lastgroup or "secret"
    value = match[group]
    is_expression = value.endswith(("(", "[", ",", ")"))
    if group == "variable":
        return not is_expression
    if group == "guess":
        return not is_expression and _looks_random(value)
    if group == "quoted":
        says_password = match[0][:4].lower() in ("pass", "secr")
        telling = says_password or _looks_random(value) or len(value) >= 24
        return telling and not re.match(_PLACEHOLDER, value)
    return True


def _replace(match: re.Match[str]) -> str:
    if not _is_secret(match):
        return match[0]
    start, end = (index - match.start() for index in match.span(match.lastgroup or 0))
    return match[0][:start] + MARK + match[0][end:]


def secret_values(environment: Mapping[str, str]) -> list[str]:
    """The values of the variables whose names say that they are secret."""
    named = re.compile(rf"(?i)(?:{_SECRET_NAME}|_key)\Z")
    return [
        value
        for name, value in environment.items()
        if named.search(name) and not value.startswith(("/", "~"))
    ]


class Redactor:
    """Removes what looks like a secret, and the `known` values wherever they stand."""

    def __init__(self, known: Iterable[str] = ()) -> None:
        self._known: list[str] = []
        for value in known:
            self.add(value)

    def add(self, value: str) -> None:
        value = value.strip()
        if len(value) >= MIN_SECRET_LENGTH:
            spellings = {*self._known, value, quote(value, safe="", errors="replace")}
            self._known = sorted(spellings, key=len, reverse=True)

    def text(self, text: str) -> str:
        for value in self._known:
            text = text.replace(value, MARK)
        lowered = text.lower()
        for hints, pattern in _RULES:
            if any(hint in lowered for hint in hints):
                text = re.sub(pattern, _replace, text, flags=re.ASCII)
        return text

    def data(self, value: Any) -> Any:
        """JSON data with every string redacted, each in the light of its key."""
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, list | tuple):
            return [self.data(item) for item in value]
        if isinstance(value, dict):
            return {self.data(key): self._member(str(key), item) for key, item in value.items()}
        return value

    def _member(self, key: str, value: Any) -> Any:
        if not isinstance(value, str):
            return self.data(value)
        value = self.text(value)
        opening = f'{key}: "'
        whole = self.text(f'{opening}{value}"') if len(value) <= 4096 else ""
        return whole[len(opening) : -1] if whole.startswith(opening) else value
