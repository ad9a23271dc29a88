"""What a run has spent, against what it may."""

from omk_agent_core.messages import Cost


class Budget:
    def __init__(self, max_cost: float | None, max_turns: int | None) -> None:
        self._max_cost = max_cost
        self._max_turns = max_turns
        self._cost = 0.0
        self._turns = 0
        self._unpriced: str | None = None

    def add(self, model: str, cost: Cost, is_turn: bool) -> None:
        self._cost += cost.total
        self._turns += is_turn
        if cost.unknown:
            self._unpriced = model

    def exhausted(self, *, for_turn: bool) -> str | None:
        """Why no further request may start, if none may."""
        if self._max_cost is not None and self._unpriced:
            return (
                f"The cost of {self._unpriced} is unknown, so the cost limit cannot be kept. "
                "Give its `cost` in models.json."
            )
        # Rounded, or ten replies at $0.10 would fall short of a dollar.
        if self._max_cost is not None and round(self._cost, 9) >= self._max_cost:
            return f"The run has cost ${self._cost:.4f}, and its limit is ${self._max_cost:g}."
        if for_turn and self._max_turns is not None and self._turns >= self._max_turns:
            return f"The run has reached its limit of {self._max_turns} turn(s)."
        return None
