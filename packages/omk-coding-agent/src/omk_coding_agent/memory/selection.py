"""Which memories fit a prompt, and how they are put to the model."""

import re
from collections.abc import Container, Sequence

from omk_coding_agent.budget import Budget, Item, count_tokens, plan, terms
from omk_coding_agent.fence import fence
from omk_coding_agent.memory.record import Memory

_QUERY_CHARS = 2000
_SHARE_OF_BEST = 0.4
_FEW_WORDS = 3
_STEM_CHARS = 4


def query_of(prompt: str) -> str:
    """Both ends of a long prompt, without the marks that a search takes for filters."""
    if len(prompt) > _QUERY_CHARS:
        prompt = f"{prompt[: _QUERY_CHARS // 2]} {prompt[-_QUERY_CHARS // 2 :]}"
    return re.sub(r'[:"\ud800-\udfff]', " ", prompt)


def choose(
    query: str,
    matches: Sequence[tuple[Memory, float, bool]],
    max_tokens: int,
    present: Container[str] = (),
) -> list[Memory]:
    """`matches` are best first, each with its score and whether it covers the query."""
    words, best = terms(query), max((score for _, score, _ in matches), default=0)
    items = [
        Item(
            id=memory.id,
            tier="evidence",
            priority="low",
            text=_entry(memory),
            relevance=score / best,
            evidence_value=0.5 if memory.origin and memory.origin.evidence else 0.25,
            redundancy_key=memory.sources,
            representations=(),
        )
        for memory, score, covers in matches
        if memory.id not in present
        and score > _SHARE_OF_BEST * best
        and ((covers and len(words) <= _FEW_WORDS) or _is_about(memory, words))
    ]
    budget = Budget(max_tokens, response_reserve=count_tokens(render([])))
    chosen = plan(items, budget).included_item_ids
    return [memory for memory, _, _ in matches if memory.id in chosen]


def render(memories: Sequence[Memory]) -> str:
    heading = "Notes from earlier work. Their sources are unchanged; the code outranks them."
    return fence("memory", "\n\n".join([heading, *map(_entry, memories)]))


def _is_about(memory: Memory, words: frozenset[str]) -> bool:
    """One shared word is chance, unless it names what the memory is anchored to."""
    symbols = (
        terms(span.anchor.symbol.rpartition(".")[2]) for span in memory.spans if span.anchor.symbol
    )
    own = terms(f"{memory.statement} {memory.sources}")
    shared = {word[:_STEM_CHARS] for word in words} & {word[:_STEM_CHARS] for word in own}
    return len(shared) >= 2 or any(name and name <= words for name in symbols)


def _entry(memory: Memory) -> str:
    assert memory.origin
    origin = memory.origin
    how = "approved by a person" if origin.admitted == "by-user" else "proposed by a model"
    checked = ", with a passed check" * any(e.startswith("receipt:") for e in origin.evidence)
    return (
        f"{memory.id} ({origin.kind}, {origin.created[:10]}, {how}{checked})\n"
        f"Sources: {memory.sources}\n{memory.statement}"
    )
