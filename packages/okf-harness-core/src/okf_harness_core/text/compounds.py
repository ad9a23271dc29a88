"""Finding a word inside longer ones, in the languages that write compounds without spaces."""

from collections.abc import Callable, Iterable, Sequence

from msgspec.structs import replace

from okf_harness_core.text.query import Query

# As `stem` marks them: Danish, Dutch, Finnish, German, Hungarian, Norwegian and Swedish.
_MARKS = ("·dan", "·dut", "·fin", "·ger", "·hun", "·nor", "·swe")
_SHORTEST_STEM = 4
_SHORTEST_REST = 3
_MAX_COMPOUNDS = 20


def with_compounds(
    query: Query, holders: Sequence[int], holding: Callable[[list[str]], Iterable[str]]
) -> Query:
    """A word that no page holds stands for the compounds that start or end with it.

    `holding` gives, in order, the indexed terms in which any of some stems occurs.
    """
    wanted = [
        (number, stem, form[len(stem) :])
        for number, term in enumerate(query.terms)
        for form in (term.forms if term.selects and not holders[number] else ())
        if form.endswith(_MARKS) and len(stem := form.rpartition("·")[0]) >= _SHORTEST_STEM
    ]
    if not wanted:
        return query
    terms = list(query.terms)
    asked = {form for term in terms for form in term.forms}
    found = [form for form in holding([stem for _, stem, _ in wanted]) if form not in asked]
    for number, stem, mark in wanted:
        compounds = [
            form
            for form in found
            if form.endswith(mark)
            and len(form) >= len(stem + mark) + _SHORTEST_REST
            and (form.startswith(stem) or form.endswith(stem + mark))
        ]
        forms = (*terms[number].forms, *compounds[:_MAX_COMPOUNDS])
        terms[number] = replace(terms[number], forms=forms)
    return replace(query, terms=tuple(terms))
