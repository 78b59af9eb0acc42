"""Sets cufault's answers against the planted mistakes, and tallies them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from model import Program
from programs import Pair
from running import Ran


def finding_of(p: Program, ran: Ran) -> dict[str, Any]:
    """The answer. That a copy was refused is true, and neither right nor wrong as the cause of the fault."""
    refused = any(it.refused for it in p.buffers())
    return next((it for it in ran.findings if not (refused and it["cause"] == "failed-call")), {})


@dataclass
class Grade:
    pair: Pair
    cause: str
    confidence: str
    runner_up: str
    right: bool
    right_parameter: bool
    sound: bool  # the program failed, and no sooner than it was meant to

    @property
    def second(self) -> bool:
        return self.right or self.runner_up == self.pair.cause

    @property
    def proved(self) -> bool:
        return self.right and self.confidence == "confirmed"

    @property
    def wrongly_confirmed(self) -> bool:
        return not self.right and self.confidence == "confirmed"

    @property
    def verdict(self) -> str:
        verdicts = {
            "NOT AS PLANTED": not self.sound,
            "WRONG CONFIRMED": self.wrongly_confirmed,
            "wrong": not self.second,
            "runner-up": not self.right,
            "wrong parameter": not self.right_parameter,
            "unconfirmed": not self.proved,
        }
        return next((verdict for verdict, holds in verdicts.items() if holds), "right")

    def __str__(self) -> str:
        pair = self.pair
        planted = f"{pair.number:4} {pair.faulty.shape:13} {pair.mistake:28} {pair.cause:21}"
        return f"{self.verdict:15} {planted} -> {self.cause}, {self.confidence}; runner-up {self.runner_up or 'none'}"


def grade(pair: Pair, ran: Ran) -> Grade:
    faulty, argument = pair.faulty, pair.answer.argument
    finding = finding_of(faulty, ran)
    cause, runner_up = finding.get("cause", "nothing"), (finding.get("runner_up") or {}).get("cause", "")
    right = cause == pair.cause and faulty.name in (finding["kernel"] or faulty.name)
    right_parameter = True
    if right and argument:
        parameter = {"direct": faulty.arguments.index(argument), "constant": None}.get(faulty.passing, 0)
        right_parameter = finding["parameter"] == parameter
    sound = ran.got_there and ran.status != 0
    return Grade(pair, cause, finding.get("confidence", "missed"), runner_up, right, right_parameter, sound)


COLUMNS: dict[str, Callable[[Grade], bool]] = {
    "programs": lambda it: True,
    "first": lambda it: it.right,
    "first or runner-up": lambda it: it.second,
    "right and confirmed": lambda it: it.proved,
    "wrong and confirmed": lambda it: it.wrongly_confirmed,
}


def percent(grades: list[Grade], column: str) -> float:
    return 100 * sum(map(COLUMNS[column], grades)) / len(grades)


def table(grades: list[Grade], title: str, key: Callable[[Grade], str]) -> str:
    lines = [f"{title:52}" + "  ".join(COLUMNS)]
    for name in sorted(set(map(key, grades))):
        group = [it for it in grades if key(it) == name]
        cells = (f"{sum(map(holds, group)):{len(column)}}" for column, holds in COLUMNS.items())
        lines.append(f"{name:52}" + "  ".join(cells))
    return "\n".join(lines)


def tallies(grades: list[Grade]) -> str:
    shares = (f"{sum(map(COLUMNS[it], grades))} {it} ({percent(grades, it):.1f}%)" for it in list(COLUMNS)[1:])
    parts = [
        table(grades, "mistake", lambda it: f"{it.pair.cause}: {it.pair.mistake}"),
        table(grades, "cause", lambda it: it.pair.cause),
        table(grades, "confidence", lambda it: it.confidence),
        f"{len(grades)} programs: {', '.join(shares)}, {sum(not it.right_parameter for it in grades)} wrong parameter",
    ]
    return "\n" + "\n\n".join(parts)
