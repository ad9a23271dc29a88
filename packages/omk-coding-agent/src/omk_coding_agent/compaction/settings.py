"""The `compaction` section of the settings, and the sizes that follow from it for one window."""

from omk_agent_core.records import Record
from omk_coding_agent.settings.schema import Count


class BranchSummarySettings(Record, frozen=True):
    reserve_tokens: Count = 16_384


class CompactionSettings(Record, frozen=True):
    enabled: bool = True
    model: str | None = None
    reserve_tokens: Count = 16_384
    reserved_output_tokens: Count | None = None
    reserved_tool_result_tokens: Count = 0
    safety_margin_tokens: Count = 0
    image_reserve_tokens: Count = 0
    keep_recent_tokens: Count = 20_000
    max_usage_ratio: float = 0.9
    rearm_ratio: float | None = None
    emergency_ratio: float = 0.98

    def __post_init__(self) -> None:
        if not 0 < self._rearm_ratio < self.max_usage_ratio <= self.emergency_ratio <= 1:
            raise ValueError("Expected 0 < rearmRatio < maxUsageRatio <= emergencyRatio <= 1")

    @property
    def _rearm_ratio(self) -> float:
        return 0.75 * self.max_usage_ratio if self.rearm_ratio is None else self.rearm_ratio

    def threshold(self, window: int) -> int:
        output = self.reserved_output_tokens
        free = window - (
            (self.reserve_tokens if output is None else output)
            + self.reserved_tool_result_tokens
            + self.safety_margin_tokens
            + self.image_reserve_tokens
        )
        by_ratio = int(self.max_usage_ratio * window)
        return min(by_ratio, free) if free > 0 else by_ratio

    def rearm_at(self, window: int) -> float:
        """It moves down with the threshold, or a small window would compact on every turn."""
        return self.threshold(window) * self._rearm_ratio / self.max_usage_ratio

    def keep(self, window: int) -> int:
        return min(self.keep_recent_tokens, self.threshold(window) // 3)

    def summary_tokens(self, window: int) -> int:
        return max(256, min(int(0.8 * self.reserve_tokens), window // 8))
