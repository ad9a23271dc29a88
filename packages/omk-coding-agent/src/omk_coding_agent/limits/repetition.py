"""Noticing a model that goes round in a circle of up to four turns."""

import json
from collections import deque
from collections.abc import Sequence

from omk_agent_core.messages import ToolCall, ToolResultMessage

LONGEST_CYCLE = 4


class Repetition:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._recent: deque[object] = deque(maxlen=LONGEST_CYCLE)
        self._streaks = dict.fromkeys(range(1, LONGEST_CYCLE + 1), 0)
        """By length of cycle: how many turns in a row equalled the one that far back."""
        self.count = 1
        """How often the latest cycle has run in full, with the same calls and results."""
        self.is_new_round = False

    def add(self, calls: Sequence[ToolCall], results: Sequence[ToolResultMessage]) -> None:
        if not calls:
            return self.reset()
        turn = (
            [(call.name, json.dumps(call.arguments, sort_keys=True)) for call in calls],
            [result.content for result in results],
        )
        for length, streak in self._streaks.items():
            same = len(self._recent) >= length and self._recent[-length] == turn
            self._streaks[length] = streak + 1 if same else 0
        self._recent.append(turn)
        count = 1 + max(streak // length for length, streak in self._streaks.items())
        self.count, self.is_new_round = count, count > self.count
        return None
