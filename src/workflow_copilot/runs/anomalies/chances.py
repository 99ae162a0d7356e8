"""How likely a good run is to be at least as odd as a given one."""

import math
from dataclasses import dataclass, field


@dataclass(slots=True)
class Moments:
    """A summary of one number for each run."""

    runs: float = 0
    total: float = 0
    squares: float = 0
    lows: list[float] = field(default_factory=list)
    """The two lowest."""
    high: float = 0
    last: float = 0
    steps: float = 0
    """The sum of the squared differences between one run and the next."""

    @property
    def mean(self) -> float:
        return self.total / self.runs

    @property
    def variance(self) -> float:
        return max(self.squares - self.total * self.mean, 0) / max(self.runs - 1, 1)

    @property
    def independence(self) -> float:
        """Von Neumann's ratio: near 1 if a run says nothing of the next, and near 0 if the number drifts."""
        return min((self.steps + 0.1) / (2 * self.variance * (self.runs - 1) + 0.1), 1)

    @property
    def level(self) -> float:
        """What to expect of the next run. A number that drifts stays near its last value, and not near its mean."""
        return self.last if self.independence < 0.25 else self.mean

    def add(self, value: float, most_runs: int) -> None:
        """Count a run. After `most_runs`, the earlier ones count half, and their extremes begin to fade."""
        if self.runs >= most_runs:
            self.lows = [low + (self.mean - low) / 8 for low in self.lows]
            self.high += (self.mean - self.high) / 8
            self.runs, self.total, self.squares = self.runs / 2, self.total / 2, self.squares / 2
            self.steps /= 2
        if self.runs:
            self.steps += (value - self.last) ** 2
        self.lows, self.high = sorted([*self.lows, value])[:2], max(self.high, value) if self.runs else value
        self.last = value
        self.runs, self.total, self.squares = self.runs + 1, self.total + value, self.squares + value * value

    def chance_of(self, value: float, least_variance: float, spread: float = 1) -> float:
        """Return the tail beyond `value` of the predictive distribution, which is Student's t.

        Its degrees of freedom are capped, since real data has heavier tails than any number of runs suggests.
        """
        variance = (self.variance * spread + least_variance) * (1 + 1 / self.runs)
        freedom = min(max(self.runs - 1, 1), 30)
        # Wallace's approximation turns t into a normal deviate.
        squared = freedom * math.log1p((value - self.mean) ** 2 / variance / freedom)
        return math.erfc(math.sqrt(squared / 2) * (8 * freedom + 1) / (8 * freedom + 3)) / 2


def chance_of_count(count: int, among: int, share: float, correlation: float) -> float:
    """Return the chance that at least `count` of `among` values have a trait that `share` of all values have.

    The distribution is beta-binomial: the more the values of one run are correlated, the more they count as one.
    """
    if among > 200:
        count, among = math.ceil(count * 200 / among), 200
    share, weight = min(max(share, 1e-9), 0.999), 1 / min(correlation, 0.99) - 1
    a, b = share * weight, (1 - share) * weight
    term = math.exp(
        _log_beta(count + a, among - count + b)
        - _log_beta(a, b)
        - _log_beta(count + 1, among - count + 1)
        - math.log(among + 1)
    )
    total = term
    for k in range(count, among):
        term *= (among - k) * (k + a) / ((k + 1) * (among - k - 1 + b))
        total += term
    return min(total, 1)


def _log_beta(a: float, b: float) -> float:
    return math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
