"""From a question to pages in order. Search and evidence share this."""

from collections.abc import Container

from okf_harness_core.documents.page import Card, concept_id
from okf_harness_core.reading.results import ScorePart
from okf_harness_core.reading.standing import is_deprecated, rank_factor, successor
from okf_harness_core.reading.wiki import Wiki
from okf_harness_core.records import Record
from okf_harness_core.text.compounds import with_compounds
from okf_harness_core.text.query import parse_query
from okf_harness_core.text.ranking import FIELD_WEIGHTS, Match, Ranker
from okf_harness_core.text.tokens import fold

DEPTH = 60
"""How many of the index's best matches are scored in full."""
_NAMED_BONUS = 0.5


class Hit(Record, frozen=True):
    """`covers` says that the page holds enough of the question to count as evidence."""

    path: str
    card: Card
    language: str
    match: Match
    parts: list[ScorePart]
    covers: bool

    @property
    def score(self) -> float:
        return round(sum(part.score for part in self.parts), 3)

    @property
    def fields(self) -> list[str]:
        return sorted({part.field for part in self.parts} - {"standing"})


class Retrieval:
    """`matches` are all the pages that pass the filters and hold a word of the question."""

    def __init__(self, wiki: Wiki, question: str) -> None:
        self._wiki = wiki
        index = wiki.index
        languages = index.languages()
        query = parse_query(question, [name for name, _, _ in languages])
        pages = sum(count for _, count, _ in languages)
        mean_length = sum(length for _, _, length in languages) / max(pages, 1)
        holders = [index.count_holding(term.forms) for term in query.terms]
        if (widened := with_compounds(query, holders, index.terms_holding)) is not query:
            query, holders = widened, [index.count_holding(term.forms) for term in widened.terms]
        self.query = query
        self.ranker = Ranker(query, holders, pages, mean_length)

        filters = {name: fold(value) for name, value in query.filters.items()}
        if "path" in filters:
            prefix = query.filters["path"].removeprefix("./").lstrip("/")
            filters["path"] = f"{prefix}/".removeprefix(f"{wiki.config.wiki_root}/")[:-1]
        forms = [form for term in query.terms if term.selects for form in term.forms]
        is_answerable = forms or (filters and not query.phrase)
        weights = list(FIELD_WEIGHTS.values())
        self.matches = index.matches(forms, weights, filters) if is_answerable else []

    def rank(self, paths: list[str], barred: Container[str] = ()) -> list[Hit]:
        """The best of these matches. A deprecated page follows its successor, unless barred."""
        hits = sorted(map(self._hit, paths[:DEPTH]), key=lambda hit: (-hit.score, hit.path))
        by_path = {hit.path: hit for hit in hits}
        ordered: dict[str, Hit] = {}
        for hit in hits:
            path = successor(self._wiki, hit.path) if is_deprecated(hit.card) else None
            if path and path not in ordered and path not in barred and self._may_add(path):
                ordered[path] = _succeeding(by_path.get(path) or self._hit(path), hit)
            ordered.setdefault(hit.path, hit)
        return list(ordered.values())

    def _may_add(self, path: str) -> bool:
        return not self.query.filters or path in self.matches

    def _hit(self, path: str) -> Hit:
        wiki = self._wiki
        card = wiki.index.card(path)
        language, fields = wiki.index.terms(path)
        match = self.ranker.match(fields)
        parts = [(field, f"words in the {field}", score) for field, score in match.parts.items()]
        if match.passage_score:
            closest = "body" if "body" in match.parts else parts[0][0]
            parts.append((closest, "words close together", match.passage_score))
        id_ = concept_id(path)
        names = (card.title, id_, id_.rpartition("/")[2], path, wiki.workspace_path(path))
        if fold(self.query.phrase).strip('"') in map(fold, names):
            parts.append(("identity", "the page's own name", _NAMED_BONUS * match.score))
        parts += [
            ("tags" if name == "tag" else name, f"the {name} filter", 0.0)
            for name in self.query.filters
        ]
        if (factor := rank_factor(wiki, card)) != 1:
            change = (factor - 1) * sum(score for _, _, score in parts)
            parts.append(("standing", "trust and lifecycle", change))
        rounded = [ScorePart(field, reason, round(score, 3)) for field, reason, score in parts]
        return Hit(path, card, language, match, rounded, match.covers or not self.query.phrase)


def _succeeding(hit: Hit, retired: Hit) -> Hit:
    gain = round(max(retired.score - hit.score, 0.0), 3)
    part = ScorePart("standing", f"supersedes {concept_id(retired.path)}", gain)
    covers = hit.covers or retired.covers
    return Hit(hit.path, hit.card, hit.language, hit.match, [*hit.parts, part], covers)
