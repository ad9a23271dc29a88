"""Splitting a prompt into what the user wrote and what they pasted, within fixed bounds."""

import re
import unicodedata

from omk_agent_core.records import Record

_HEAD, _TAIL = 1400, 600
"""People ask before or after what they paste, so only the two ends are read."""
_LINES, _LINE_LENGTH = 16, 160
_PROSE_HEAD, _PROSE_TAIL = 380, 160
BREAK = "|"
"""The word that stands for the end of a clause."""

_ERROR = re.compile(
    r"\w(?:Error|Exception)(?::|$| in | at )|\b(?:[Ee]rror|[Ff]atal|panic)(?:\[\w+\])?:"
    r"|ERR[!_O]|FAIL|FATAL|CRITICAL|Traceback|panicked at|egmentation fault|\bSIG[A-Z]{3}"
    r"|\bE(?:NO|CONN|ACCES|ADDR|PERM|TIMED|PIPE|RESOLVE)|\b(?:TS|CS|ORA-)\d{4}|Uncaught|Unhandled"
    r"|undefined reference|Caused by|exit (?:code|status) [1-9]|Sanitizer|BackOff|OOMKilled"
    r"|Errno|(?:Expected|Received): |^Error|x509|No such file|command not found|ermission denied"
    r"|\[(?:emerg|error)\]|already in use|^Cannot [A-Za-z]|^Unable to|^CONFLICT|\*\*\* |EXC_BAD"
)
_PASTED_LINE = re.compile(
    r"(?P<diff>diff --git|@@ |--- [a/]|\+\+\+ |index \w+\.\.|\+|-(?:\S|  ))"
    r"|(?P<trace>\s*(?:at \S+ ?\(|at \S+:\d|File \"|Traceback|goroutine \d|#\d+ +0x|--> |E  "
    r"|[\w./\\-]{1,80}[:(]\d+[:,)]))"
    r"|(?P<log>\[?\d{2,4}[-/:]\d\d[-/:]\d\d|\[?(?:INFO|WARN|DEBUG|ERROR|FAIL)|npm [EW]|\$ )"
    r"|(?P<code>\t|  +[^-*\d ]|(?:def|class|func|fn|function) \w+ ?[(:{<]|(?:const|let|var) \w+ ="
    r"|import [\w.]+$|from \S+ import|#include|[<{}]|.*[;{}]$)"
)
_NAMES = re.compile(
    r"(?P<url>https?://\S+)|(?P<quote>(?<!\w)(?:'[^'\n]{1,50}'|\"[^\"\n]{1,50}\")|[“「«][^”」»\n]{1,50}.)"
    r"|(?P<span>`[^`\n]{1,60}`)|(?P<arrow>->|=>|→)"
    r"|(?<![\w./-])(?:(?P<doc>[\w./-]{1,60}\.(?:md|txt|rst|ya?ml|toml|ini|env|css)\b)"
    r"|(?P<file>[\w./-]{1,60}\.(?:py|[jt]sx?|go|rs|java|rb|c|cpp|h|cs|php|kt|swift|sh|vue)\b)"
    r"|(?P<name>[a-z]{1,20}(?:_[a-z]|[A-Z][a-z]{2})\w*)"
    r"|(?P<status>(?:40[0134]|50[0234])s?\b)|(?P<number>\d[\d.]*))",
    re.ASCII,
)
_WORD = re.compile(r"[a-z]+|[?|]|[^\x00-\x7f]+")
_CLAUSE_END = re.compile(r"[,;:!\n]|\.(?![a-z])| - ")
_FOLD = {
    **dict.fromkeys(
        [*range(0x300, 0x370), *range(0x64B, 0x656), *map(ord, "'’\u200b\u200c\u093c\ufeff")]
    ),
    **dict.fromkeys(map(ord, "。、،؛।—–"), ","),
    **dict.fromkeys(map(ord, "¿¡«»“”「」『』·"), " "),
    **str.maketrans("łıđøæيكى؟|", "lidoaیکی? "),
}


class Reading(Record, frozen=True):
    words: list[str]
    """The user's own words, folded."""
    shapes: list[str]
    """What was pasted: `fence`, `diff`, `trace`, `log`, `code`, `error`."""


def read(prompt: str) -> Reading:
    if len(prompt) > _HEAD + _TAIL:
        prompt = f"{prompt[:_HEAD]}\n{prompt[-_TAIL:]}"
    lines = [line.rstrip() for line in prompt.strip().splitlines() if line]
    if len(lines) > 2 * _LINES:
        lines = lines[:_LINES] + lines[-_LINES:]
    shapes: set[str] = set()
    prose: list[str] = []
    fenced = False
    for number, line in enumerate(lines):
        start = line[:_LINE_LENGTH]
        pasted = _PASTED_LINE.match(start) if len(lines) > 1 else None
        shape = pasted.lastgroup if pasted else None
        # Code that raises or handles an error is not a report of one.
        if shape not in ("code", "diff") and _ERROR.search(start):
            shapes.add("error")
        if shape:
            shapes.add(shape)
        if "```" in line:
            shapes.add("fence")
            parts = line.split("```")
            prose += parts[fenced::2]
            fenced ^= len(parts) % 2 == 0
        # The closing fence may have been in the part that is not read.
        elif not shape and (not fenced or number == len(lines) - 1):
            prose.append(line)
    text = _NAMES.sub(lambda name: f" x{name.lastgroup} ", _ends("\n".join(prose).strip()))
    return Reading(words_of(text), sorted(shapes))


def words_of(text: str) -> list[str]:
    """Without case, accents or width. A run of a script without spaces is one word."""
    plain = unicodedata.normalize("NFKD", text).casefold().translate(_FOLD)
    composed = _ends(unicodedata.normalize("NFC", plain))
    return _WORD.findall(_CLAUSE_END.sub(BREAK, composed))


def is_unspaced(character: str) -> bool:
    """Whether words of its script run together, or carry their particles: Thai and CJK."""
    return "\u0e00" <= character <= "\u0eff" or "\u3040" <= character <= "\ud7a3"


def _ends(text: str) -> str:
    if len(text) <= _PROSE_HEAD + _PROSE_TAIL:
        return text
    return f"{text[:_PROSE_HEAD]}\n{text[-_PROSE_TAIL:]}"
