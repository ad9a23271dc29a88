"""Which pages rest on which sources, as the seals see it."""

from collections.abc import Iterable, Sequence

from okf_harness_core.config import Config
from okf_harness_core.manifest import Source
from okf_harness_core.reading.results import Progress
from okf_harness_core.reading.seals import Support
from okf_harness_core.reading.wiki import Wiki, in_order, with_wiki


def pages_resting_on(
    config: Config, groups: Sequence[Iterable[Source]], progress: Progress | None
) -> list[dict[str, str]]:
    """For each group, the SHA-256 of every page that rests on any of it, by workspace path."""

    def answer(wiki: Wiki) -> list[dict[str, str]]:
        wiki.require_pages()
        support = Support(wiki)
        return [
            {
                wiki.workspace_path(path): wiki.index.page_digest(path)
                for path in in_order(support.pages_on(sources))
            }
            for sources in groups
        ]

    return with_wiki(config.root, progress, answer)
