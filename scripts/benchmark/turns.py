"""Compares the speed of several modes, whose processes take short turns on the same core."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from math import exp, log, sqrt
from pathlib import Path
from statistics import mean, median, variance
from typing import TypeVar

from process import Process

T = TypeVar("T")
# Student's t for a 95% interval, by degrees of freedom. With more, the last is a little too wide.
STUDENT = (12.71, 4.30, 3.18, 2.78, 2.57, 2.45, 2.36, 2.31, 2.26, 2.23, 2.20, 2.18)
# For each mode and each of its processes, the time of a step in each round.
Times = Mapping[str, Sequence[Sequence[float]]]


@dataclass
class Ratio:
    value: float
    # At 95% confidence. There is none with one process a mode.
    interval: tuple[float, float] | None

    def __str__(self) -> str:
        return f"{self.value:.3f}x" + (" ({:.3f} to {:.3f})".format(*self.interval) if self.interval else "")


def in_turns(items: Sequence[T], rounds: int) -> Iterator[T]:
    """Each round starts one further on, so that no item always follows an idle GPU."""
    for turn in range(rounds):
        yield from (items[(turn + place) % len(items)] for place in range(len(items)))


def pin(group: Sequence[Process]) -> None:
    """PyTorch's main and backward threads take turns, so one core does. The first tend to serve interrupts."""
    core = max(os.sched_getaffinity(0))
    for thread in (it for process in group for it in Path(f"/proc/{process.pid}/task").iterdir()):
        with suppress(ProcessLookupError):
            os.sched_setaffinity(int(thread.name), {core})


def take_turns(group: Sequence[Process], steps: int, rounds: int) -> Times:
    """A turn of several steps opens with untimed ones, since the other processes have emptied the caches."""
    times: dict[Process, list[float]] = {process: [] for process in group}
    for process in in_turns(group, rounds):
        if untimed := steps // 2:
            process.time(untimed)
        times[process].append(process.time(steps))
    return {mode: [times[it] for it in group if it.mode == mode] for mode in {it.mode for it in group}}


def plain_step(times: Times) -> float:
    return median(map(median, times["plain"]))


def ratio(times: Times, mode: str) -> Ratio:
    """A mode's time over the plain program's.

    A process keeps a pace of its own, set by where its memory happens to lie, and no number of turns
    averages that out. So each process counts as one sample, in Welch's interval. Dividing a turn by its
    round takes out the machine's drift.
    """
    rounds = [mean(map(log, turns)) for turns in zip(*times["plain"], *times[mode])]

    def pace(turns: Sequence[float]) -> float:
        return median(log(turn) - usual for turn, usual in zip(turns, rounds))

    sides = [[pace(turns) for turns in times[side]] for side in (mode, "plain")]
    difference = mean(sides[0]) - mean(sides[1])
    if min(map(len, sides)) < 2:
        return Ratio(exp(difference), None)
    errors = [variance(side) / len(side) for side in sides]
    freedom = sum(errors) ** 2 / sum(error**2 / (len(side) - 1) for error, side in zip(errors, sides))
    margin = STUDENT[min(max(int(freedom), 1), len(STUDENT)) - 1] * sqrt(sum(errors))
    return Ratio(exp(difference), (exp(difference - margin), exp(difference + margin)))
