"""The frozen linear model: a lexicon, and one weight for each feature and label."""

from functools import cache
from pathlib import Path

import msgspec

from omk_agent_core.records import Record
from omk_coding_agent.routing.cues import Lexicon
from omk_coding_agent.routing.features import Features

SHIPPED = Path(__file__).with_name("weights.json")
ZERO = 128
"""The byte that stands for a weight of 0."""


class Weights(Record, frozen=True):
    labels: list[str]
    step: float
    """The log-odds that one unit of a weight is worth."""
    lexicon: Lexicon
    general: dict[str, str]
    """In hex, a byte for each label. Strings load several times as fast as lists of numbers."""
    wording: dict[str, str]

    def log_odds(self, features: Features) -> dict[str, float]:
        rows = [row for name in features.wording if (row := self.wording.get(name))]
        packed, width = bytes.fromhex("".join(rows)), len(self.labels)
        totals = [
            (sum(packed[index::width]) - ZERO * len(rows)) * features.wording_value
            for index in range(width)
        ]
        for name, value in features.general.items():
            for index, weight in enumerate(bytes.fromhex(self.general.get(name, ""))):
                totals[index] += (weight - ZERO) * value
        return {label: total * self.step for label, total in zip(self.labels, totals, strict=True)}

    def weight(self, name: str, label: str) -> int:
        row = self.general.get(name)
        return bytes.fromhex(row)[self.labels.index(label)] - ZERO if row else 0

    def knows(self, features: Features) -> bool:
        """False for text that is like nothing that the model was fitted on."""
        if any(name.startswith(("cue:", "has:")) for name in features.general):
            return True
        return 5 * sum(name in self.wording for name in features.wording) > len(features.wording)


@cache
def load_weights(path: Path = SHIPPED) -> Weights:
    return msgspec.json.decode(path.read_bytes(), type=Weights)
