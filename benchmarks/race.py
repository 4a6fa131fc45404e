"""Timing one job for truefit and its peers."""

import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

Work = Callable[[], object]
SKLEARN, FASTEST = "scikit-learn", "fastest"
_IDLE_SECONDS = 0.25  # long enough for one library's spinning threads to sleep before the next starts


@dataclass
class Race:
    job: str
    ours: Work
    peers: Mapping[str, Work]
    bars: Mapping[str, float] = field(default_factory=lambda: {FASTEST: 1})  # least speed-up, by peer


def best_time(work: Work, seconds: float = 0.6) -> float:
    """The least time of the runs that fit in `seconds`, after one that warms up."""
    time.sleep(_IDLE_SECONDS)
    times: list[float] = []
    while len(times) < 2 or sum(times[1:]) < seconds:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def shown(value: float) -> str:
    return f"{value:,.{max(0, 2 - math.floor(math.log10(value)))}f}"


HEADER = (
    "| Job | truefit, ms | Fastest peer, ms | Speed-up | Over scikit-learn | Bar | Holds |\n"
    "|---|--:|---|--:|--:|---|---|"
)


def run(race: Race) -> str:
    """A row of the Markdown table. Ours is timed before and after the peers, as machines drift."""
    ours = best_time(race.ours)
    times = {name: best_time(work) for name, work in race.peers.items()}
    ours = min(ours, best_time(race.ours))
    fastest = min(times, key=times.__getitem__)
    ratios = {name: seconds / ours for name, seconds in times.items()} | {FASTEST: times[fastest] / ours}
    cells = [
        race.job,
        shown(1e3 * ours),
        f"{fastest} {shown(1e3 * times[fastest])}",
        f"{shown(ratios[FASTEST])}x",
        f"{shown(ratios[SKLEARN])}x" if SKLEARN in ratios else "",
        ", ".join(f"{bar:.3g}x {name}" for name, bar in race.bars.items()),
        "yes" if all(ratios[name] >= bar for name, bar in race.bars.items()) else "**no**",
    ]
    return f"| {' | '.join(cells)} |"


def linear_data(rows: int, columns: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Independent normal columns, and a response with unit noise."""
    rng = np.random.default_rng([seed, rows, columns])
    x = rng.normal(size=(rows, columns))
    return x, 1 + x @ rng.normal(size=columns) + rng.normal(size=rows)


def as_columns(x: np.ndarray, y: np.ndarray) -> dict[str, np.ndarray]:
    return {f"x{index}": np.ascontiguousarray(column) for index, column in enumerate(x.T)} | {"y": y}


def sum_formula(columns: int) -> str:
    return "y ~ " + " + ".join(f"x{index}" for index in range(columns))
