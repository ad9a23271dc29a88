"""The reasoning router: `/think`, and a thinking level for each prompt while it is `auto`."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:  # `omk route` imports this package, and has no use for a runtime
    from omk_coding_agent.runner.extension import Extension


def setup(omk: "Extension") -> None:
    from omk_coding_agent.routing.thinking import Thinking

    Thinking(omk).attach()
