"""The benchmark's interval, on times whose true ratio is known."""

from __future__ import annotations

import random
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

sys.path.append(str(Path(__file__).parents[2] / "scripts/benchmark"))
turns = import_module("turns")
COPIES, ROUNDS, TRIALS = 5, 40, 200


def measured(truth: float, seed: int) -> Any:
    """Processes differ by 0.7% and turns by 3%, the machine drifts by 20%, and one turn in 20 is held up."""
    chance = random.Random(seed)
    drift = [chance.lognormvariate(0, 0.2) for _ in range(ROUNDS)]

    def process(cost: float) -> list[float]:
        pace = cost * chance.lognormvariate(0, 0.007)
        return [pace * it * chance.lognormvariate(0, 0.03) * (1.5 if chance.random() < 0.05 else 1) for it in drift]

    times = {mode: [process(cost) for _ in range(COPIES)] for mode, cost in (("plain", 1), ("run", truth))}
    return turns.ratio(times, "run")


def test_the_interval_holds_the_truth_and_tells_three_percent_from_six() -> None:
    intervals = [measured(1.03, seed).interval for seed in range(TRIALS)]
    assert sum(low <= 1.03 <= high for low, high in intervals) >= 0.92 * TRIALS
    assert sum(high < 1.06 for _, high in intervals) >= 0.9 * TRIALS


def test_one_process_a_mode_gives_no_interval() -> None:
    assert str(turns.ratio({"plain": [[1, 2]], "run": [[1.5, 3]]}, "run")) == "1.500x"
