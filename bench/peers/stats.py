"""Means with 90% intervals. The unit is a round: batches within one process are not independent."""

from __future__ import annotations

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

# Student's t at 95%, one-sided, by degrees of freedom. In between, the wider one serves.
T_95 = {1: 6.314, 2: 2.920, 3: 2.353, 4: 2.132, 5: 2.015, 6: 1.943, 7: 1.895, 8: 1.860, 9: 1.833}
T_95 |= {10: 1.812, 15: 1.753, 20: 1.725, 30: 1.697, 60: 1.671}


@dataclass(frozen=True)
class Estimate:
    value: float
    interval: tuple[float, float] | None = None

    def text(self, form: str) -> str:
        if self.interval is None:
            return format(self.value, form)
        return f"{self.value:{form}} ({self.interval[0]:{form}} to {self.interval[1]:{form}})"


def mean(values: Sequence[float]) -> Estimate | None:
    if len(values) < 2:
        return Estimate(values[0]) if values else None
    t = T_95[max(freedom for freedom in T_95 if freedom < len(values))]
    middle, half = statistics.fmean(values), t * statistics.stdev(values) / math.sqrt(len(values))
    return Estimate(middle, (middle - half, middle + half))


def ratio(pairs: Sequence[Sequence[float]]) -> Estimate | None:
    """The geometric mean of first / second."""
    logs = mean([math.log(first / second) for first, second in pairs])
    if logs is None:
        return None
    bounds = logs.interval and (math.exp(logs.interval[0]), math.exp(logs.interval[1]))
    return Estimate(math.exp(logs.value), bounds)


def difference(pairs: Sequence[Sequence[float]]) -> Estimate | None:
    return mean([first - second for first, second in pairs])


def verdict(estimate: Estimate, limit: float) -> str:
    """Judges "at most limit" by the estimate, and says when its interval leaves that open."""
    word = "met" if estimate.value <= limit else "MISSED"
    if estimate.interval is None:
        return f"{word}, one run"
    low, high = estimate.interval
    return f"{word}, within noise" if low <= limit < high else word
