"""Which context files and skill entries go into the system prompt."""

from collections.abc import Sequence

from msgspec.structs import replace

from omk_coding_agent.budget import (
    Budget,
    Choice,
    Extracts,
    Item,
    Plan,
    Source,
    content_hash,
    coverage,
    plan,
    pointer,
    terms,
)
from omk_coding_agent.runner.ports.context_source import ContextItem

MAX_SKILLS = 15
"""Besides the active ones."""


class Selection:
    """A plan for one prompt."""

    def __init__(
        self, offered: Sequence[ContextItem], prompt: str, tokens: int, cache: Extracts | None
    ) -> None:
        self.offered, self.tokens = list(offered), tokens
        self._by_id = {each.id: each for each in offered}
        query = terms(prompt)
        self._matches = {each.id: _match(each, prompt, query) for each in offered}
        optional = [each.id for each in offered if each.kind == "skill" and not each.active]
        beyond = set(sorted(optional, key=lambda id_: (-self._matches[id_], id_))[MAX_SKILLS:])
        items = [_item(self._by_id[id_], match) for id_, match in self._matches.items()]
        self.plan: Plan = plan(
            (item for item in items if item.id not in beyond),
            Budget(tokens, safety_margin=0),
            query=prompt,
            frame=lambda item, text: self._shown(item.id, text).render() + "\n",
            cache=cache,
        )
        self.choices: dict[str, Choice] = {
            choice.item_id: choice for choice in self.plan.selected_representations
        }

    def items(self) -> list[ContextItem]:
        chosen = (self.choices.get(id_) for id_ in self._by_id)
        return [self._shown(c.item_id, c.text) for c in chosen if c and c.kind != "omit"]

    def improves_on(self, other: "Selection") -> bool:
        """Whether a change is worth the provider's cache, which a new system prompt empties."""
        return (self.offered, self.tokens) != (other.offered, other.tokens) or any(
            match and self._tokens_of(id_) > other._tokens_of(id_)
            for id_, match in self._matches.items()
        )

    def _tokens_of(self, item_id: str) -> int:
        return self.choices[item_id].tokens if item_id in self.choices else 0

    def _shown(self, item_id: str, text: str) -> ContextItem:
        offered = self._by_id[item_id]
        if text != offered.text:
            note = "[Shortened. Read this file in full before you act on its subject.]"
            text = text.removesuffix(pointer(_source(offered))) + note
        return replace(offered, text=text)


def _match(offered: ContextItem, prompt: str, query: frozenset[str]) -> float:
    if offered.kind == "instructions":
        return coverage(query, (offered.name, 2), (offered.text[:2000], 1))
    name, said = offered.name.casefold(), prompt.casefold().strip()
    is_named = bool(query) and (name in said or said in name)
    return min(1, coverage(query, (name, 3), (offered.text, 1)) + 0.2 * is_named)


def _item(offered: ContextItem, match: float) -> Item:
    if offered.kind == "skill":
        return Item(
            id=offered.id,
            tier="skills",
            priority="hard" if offered.active else "low",
            text=offered.text,
            relevance=1 if offered.active else max(0.25, match),
            representations=(),
        )
    floor = 0.9 if offered.is_global else 0.6
    return Item(
        id=offered.id,
        tier="system" if offered.is_global else "current-files",
        priority="high" if offered.is_global else "medium",
        text=offered.text,
        relevance=0.4 * floor + 0.6 * (floor + (1 - floor) * match),
        omittable=False,
        source=_source(offered),
    )


def _source(offered: ContextItem) -> Source:
    return Source(str(offered.path), content_hash(offered.text))
