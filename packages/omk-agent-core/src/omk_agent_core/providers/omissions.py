"""What to leave out of a request that a provider rejects for one image or one old signature.

Such a block stays in the transcript, and would otherwise fail every later request.
"""

import re
from collections.abc import Iterator, Sequence

from omk_agent_core.messages import AssistantMessage, Image, ModelMessage, Text, Thinking
from omk_agent_core.providers.faults import Fault
from omk_agent_core.records import Record

_REASONING_WORDING = r"(?i)signature|encrypted|thinking|reasoning"
_COUNT_WORDING = r"(?i)many.image|number of images|(at most|up to|maximum of) \d+ image"


class Omissions(Record, frozen=True):
    """Blocks are known by the hash of their data, which keeps none of it alive."""

    images: frozenset[int] = frozenset()
    signatures: frozenset[int] = frozenset()

    def has_image(self, image: Image) -> bool:
        return hash(image.data) in self.images

    def has_reasoning_of(self, message: AssistantMessage) -> bool:
        return bool(self.signatures and self.signatures & _signatures([message]))

    def remedies(self, fault: Fault, messages: Sequence[ModelMessage]) -> Iterator["Omissions"]:
        """Larger omissions that may cure `fault`, the smallest loss first."""
        if fault.failure.kind != "invalid_request" and fault.failure.status != 413:
            return
        signatures = _signatures(messages) - self.signatures
        if signatures and re.search(_REASONING_WORDING, fault.message):
            yield Omissions(self.images, self.signatures | signatures)
        # Providers word a bad image in many ways, and a rejected request costs nothing.
        answered = max((n for n, m in enumerate(messages) if _is_answer(m)), default=0)
        new = _images(messages[answered:]) - self.images
        old = _images(messages[:answered]) - self.images
        too_many = fault.failure.status == 413 or re.search(_COUNT_WORDING, fault.message)
        for images in dict.fromkeys((old, new, new | old) if too_many else (new, old, new | old)):
            if images:
                yield Omissions(self.images | images, self.signatures)


def _is_answer(message: ModelMessage) -> bool:
    return isinstance(message, AssistantMessage) and message.stop_reason != "error"


def _images(messages: Sequence[ModelMessage]) -> frozenset[int]:
    blocks = (b for m in messages if not isinstance(m.content, str) for b in m.content)
    return frozenset(hash(block.data) for block in blocks if isinstance(block, Image))


def _signatures(messages: Sequence[ModelMessage]) -> frozenset[int]:
    found = set()
    for block in (b for m in messages if isinstance(m, AssistantMessage) for b in m.content):
        if isinstance(block, Thinking):
            found.add(block.thinking_signature)
        else:
            found.add(block.text_signature if isinstance(block, Text) else block.thought_signature)
    return frozenset(hash(signature) for signature in found if signature)
