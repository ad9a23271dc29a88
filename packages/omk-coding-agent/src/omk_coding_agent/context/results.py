"""Old tool results become extracts and pointers, many at a time and seldom.

A provider's cache serves a request only up to its first changed byte. So results pile up untouched
for some turns, one plan shortens them together, and a result that is a pointer stays that pointer.
The view follows from the transcript alone, so a resumed session sends the same bytes.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from omk_agent_core.messages import AssistantMessage, Message, Text, ToolResultMessage, UserMessage
from omk_coding_agent.budget import (
    Budget,
    Choice,
    Extracts,
    Item,
    Source,
    content_hash,
    count_tokens,
    coverage,
    plan,
    terms,
)
from omk_coding_agent.sessions.stats import estimate_tokens

URI_PREFIX = "result:"
NEW_SHARE = 0.147
"""Of all that is sent. Plans are made as soon and as often as this share pays for them."""
SMALL_TOKENS = 200
"""A result of this size is not worth a pointer."""
_STANDING_TOKENS, _FRAME_TOKENS = 1500, 15
"""About the least that the system prompt and tools take, and the fields around each message."""


def uri(result: ToolResultMessage) -> str:
    """Not the call's id alone: some servers give the same one in every reply."""
    identity = f"{result.tool_call_id} {result.timestamp} {result.text}"
    return URI_PREFIX + content_hash(identity)[:8]


class ResultView:
    def __init__(self, keep: int, most: int, cache: Extracts | None) -> None:
        """A plan leaves `keep` tokens of results. Past `most`, one is made ahead of its turn."""
        self.limits = (keep, most)
        self.messages: list[Message] = []
        self.shown: list[Message] = []
        self.choices: dict[int, Choice] = {}
        """By index, for each result that a plan has seen."""
        self._cache = cache
        self._turns = self._checked_length = self._tokens = 0
        self._sizes: list[int] = []
        self._total = self._new = _STANDING_TOKENS
        self._credit = 0.0
        """The new tokens that `NEW_SHARE` allowed so far, less those that were sent."""
        self._turn_of: dict[int, int] = {}
        """By index, for the large results that are not pointers yet."""
        self._prompt = ""

    def follows(self, messages: list[Message]) -> bool:
        return messages[: len(self.messages)] == self.messages

    def extend(self, messages: Sequence[Message]) -> None:
        for message in messages[len(self.messages) :]:
            tokens = _size(message)
            if isinstance(message, AssistantMessage):
                self._before_request()
                self._turns += 1
            elif isinstance(message, UserMessage):
                self._prompt = message.text
            elif isinstance(message, ToolResultMessage) and tokens > SMALL_TOKENS:
                self._turn_of[len(self.messages)] = self._turns
                self._tokens += tokens
            self.messages.append(message)
            self.shown.append(message)
            self._sizes.append(tokens)
            self._total, self._new = self._total + tokens, self._new + tokens
        self._before_request()

    def _before_request(self) -> None:
        if self._checked_length == len(self.messages):
            return
        self._checked_length = len(self.messages)
        keep, most = self.limits
        if self._tokens > most or (self._credit >= 0 and self._tokens > 2 * keep):
            # Little is carried over: savings or debts of long ago would mistime many plans.
            self._credit = max(0, min(self._credit, NEW_SHARE * self._total))
            first_changed = self._shorten(keep)
            self._tokens = sum(self._sizes[index] for index in self._turn_of)
            self._total = _STANDING_TOKENS + sum(self._sizes)
            self._new = max(self._new, sum(self._sizes[first_changed:]))
        self._credit += NEW_SHARE * self._total - self._new
        self._new = 0

    def _shorten(self, keep: int) -> int:
        """Returns the index of the first message that it changed."""
        query, first_changed = terms(self._prompt), len(self.messages)
        # The model has not yet read the results of its last reply.
        read = [index for index, turn in self._turn_of.items() if turn < self._turns]
        items = (self._item(index, query) for index in read)
        made = plan(items, Budget(keep, safety_margin=0), cache=self._cache)
        for choice in made.selected_representations:
            index = int(choice.item_id)
            earlier = self.choices.get(index)
            if earlier and earlier.tokens <= choice.tokens:
                continue
            self.choices[index] = choice
            if choice.kind != "full":
                self.shown[index] = replace(self._result(index), content=(Text(choice.text),))
                self._sizes[index] = _size(self.shown[index])
                first_changed = min(first_changed, index)
            if choice.kind == "pointer":
                del self._turn_of[index]
        return first_changed

    def _item(self, index: int, query: frozenset[str]) -> Item:
        result = self._result(index)
        text = result.text
        digest = content_hash(text)
        lines = (1, text.count("\n") + 1)
        images = tuple(block for block in result.content if not isinstance(block, Text))
        return Item(
            id=str(index),
            tier="history",
            priority="medium",
            text=text,
            token_estimate=count_tokens(text) + estimate_tokens([replace(result, content=images)]),
            relevance=coverage(query, (text[:2000], 1)),
            evidence_value=0.5 * result.is_error,
            age_turns=self._turns - self._turn_of[index],
            redundancy_key=digest,
            omittable=False,
            source=Source(uri(result), digest, lines=lines),
        )

    def _result(self, index: int) -> ToolResultMessage:
        result = self.messages[index]
        assert isinstance(result, ToolResultMessage)
        return result


def _size(message: Message) -> int:
    return _FRAME_TOKENS + estimate_tokens([message])
