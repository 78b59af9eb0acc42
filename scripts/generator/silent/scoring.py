"""Runs the programs under `cufault run --check`, sets its answers against the planted bugs, and tallies them."""

import argparse
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from model import blocks
from running import ONE_QUEUE, Ran, Runner, say
from silent.programs import PER_MODULE, Pair, Program, build, draw, draw_correct
from silent.shapes.overruns import LOCAL

HOST = Path(__file__).resolve().parents[1] / "script_host.py"
TWINS_PER_PROCESS = 15
# For so many faulty programs there is one that only looks faulty.
FAULTY_PER_CORRECT = 4


@dataclass
class Grade:
    pair: Pair
    cause: str
    confidence: str
    right_kernel: bool

    @property
    def right(self) -> bool:
        return self.cause in self.pair.shape.kind.causes and self.right_kernel

    @property
    def wrongly_confirmed(self) -> bool:
        return not self.right and self.confidence == "confirmed"

    @property
    def verdict(self) -> str:
        verdicts = {"WRONG CONFIRMED": self.wrongly_confirmed, "missed": not self.cause, "wrong": not self.right}
        return next((verdict for verdict, holds in verdicts.items() if holds), "right")

    def __str__(self) -> str:
        answer = f"{self.cause}, {self.confidence}" + ", in another kernel" * (not self.right_kernel)
        return f"{self.verdict:15} {self.pair} -> {answer if self.cause else 'nothing'}"


COLUMNS: dict[str, Callable[[Grade], bool]] = {
    "programs": lambda it: True,
    "right": lambda it: it.right,
    "right and confirmed": lambda it: it.right and it.confidence == "confirmed",
    "missed": lambda it: not it.cause,
    "wrong and confirmed": lambda it: it.wrongly_confirmed,
}


def tally(grades: list[Grade]) -> str:
    kinds = sorted({it.pair.shape.kind.name for it in grades})
    groups = {kind: [it for it in grades if it.pair.shape.kind.name == kind] for kind in kinds} | {"all": grades}
    lines = ["", f"{'kind':24}" + "  ".join(COLUMNS)]
    for name, group in groups.items():
        lines.append(f"{name:24}" + "  ".join(f"{sum(map(it, group)):{len(key)}}" for key, it in COLUMNS.items()))
    return "\n".join(lines)


@dataclass
class Scorer:
    args: argparse.Namespace
    runner: Runner

    def run(self, programs: list[Program]) -> Ran:
        variables = {} if any("new_stream" in it.script for it in programs) else ONE_QUEUE
        options = () if self.args.baseline else ("--check",)
        return self.runner.run_python([HOST, self.runner.suffix, *(it.file for it in programs)], options, variables)

    def keep(self, pair: Pair, program: Program, ran: Ran) -> None:
        if folder := self.args.keep:
            folder.mkdir(parents=True, exist_ok=True)
            stem = pair.label + "-twin" * (program is pair.correct)
            command = f"in {self.runner.kernels}: python3 {HOST} {self.runner.suffix} {program.file}"
            (folder / f"{stem}.txt").write_text(f"{pair}\n{command}\n\n{program.cuda}\n{program.script}\n{ran.output}")
            if ran.capsule:
                (folder / f"{stem}.capsule").write_bytes(ran.capsule)

    def grade(self, pair: Pair) -> Grade:
        assert pair.faulty
        ran, blamed = self.run([pair.faulty]), pair.faulty.blamed
        finding = ran.findings[0] if ran.findings else {}
        right_kernel = not blamed or any(name in (finding.get("kernel") or "") for name in blamed)
        grade = Grade(pair, finding.get("cause", ""), finding.get("confidence", ""), right_kernel)
        if not grade.right or self.args.verbose:
            say(str(grade) + f" (exit {ran.status})" * (not ran.findings))
            self.keep(pair, pair.faulty, ran)
        return grade

    def unclean(self, batch: list[tuple[Pair, Program]]) -> int:
        """Runs the programs in one process, and halves the list to find any that is not clean."""
        ran = self.run([program for _, program in batch])
        if not ran.status and not ran.findings and ran.launches >= len(batch):
            return 0
        found = sum(map(self.unclean, (batch[: len(batch) // 2], batch[len(batch) // 2 :]))) if batch[1:] else 0
        if not found:
            pair, program = batch[0]
            which = f"together, {' '.join(it.label for it, _ in batch)}" if batch[1:] else f"{pair} {program.name}"
            causes = ", ".join(it["cause"] for it in ran.findings) or "no finding"
            say(f"{'FAILS' if self.args.baseline else 'FALSE ALARM':15} {which} -> {causes} (exit {ran.status})")
            self.keep(pair, program, ran)
        return max(1, found)

    def count_unclean(self, programs: list[tuple[Pair, Program]]) -> int:
        batches = [programs[at : at + TWINS_PER_PROCESS] for at in range(0, len(programs), TWINS_PER_PROCESS)]
        with ThreadPoolExecutor(self.args.jobs) as pool:
            return sum(pool.map(self.unclean, batches))


def choose(args: argparse.Namespace) -> tuple[list[Pair], list[Pair]]:
    """Gives whole modules, so that --count and --only do not change what is in one, and then the programs to run."""
    drawn, pairs = [], []
    for draw_one, count in (draw, args.count), (draw_correct, blocks(args.count, FAULTY_PER_CORRECT)):
        group = [draw_one(args.seed, number) for number in range(blocks(count, PER_MODULE) * PER_MODULE)]
        drawn += group
        pairs += [it for it in group[:count] if not args.only or it.labels & {*args.only}]
    if unknown := {*(args.only or [])}.difference(*(it.labels for it in pairs)):
        sys.exit(f"none of the first {args.count} programs matches --only {' '.join(sorted(unknown))}")
    pairs = [it for it in pairs if args.device == "cpu" or not it.shape.cpu_only]
    pairs = [it for it in pairs if not (args.no_ptx and it.shape.kind.needs_ptx) and (it.faulty or not args.no_twins)]
    if not pairs:
        sys.exit("these options leave no program to run")
    return drawn, pairs


def score(args: argparse.Namespace, runner: Runner) -> bool:
    drawn, pairs = choose(args)
    build(drawn, pairs, args.kernels, args.jobs, args.no_ptx)
    if not args.cufault:
        return True
    scorer = Scorer(args, runner)
    twins = [] if args.no_twins else [(it, it.correct) for it in pairs]
    if args.baseline:
        # The CPU device stops at an overrun of a thread's stack, where a GPU goes on.
        quiet = [it for it in pairs if not it.shape.cpu_only and (it.shape.kind != LOCAL or args.device != "cpu")]
        programs = twins + [(it, it.faulty) for it in quiet if it.faulty]
        failed = scorer.count_unclean(programs)
        print(f"{len(programs)} programs: {failed} fail without --check")
        return not failed

    with ThreadPoolExecutor(args.jobs) as pool:
        grades = list(pool.map(scorer.grade, [it for it in pairs if it.faulty]))
    share = 100 * sum(it.right for it in grades) / len(grades) if grades else 100
    if grades:
        say(f"{tally(grades)}\n\n{len(grades)} faulty programs: {share:.1f}% right")
    false = scorer.count_unclean(twins)
    print(f"{len(twins)} correct programs: {false} false alarms")
    failures = [f"under {args.least:g}% right"] * (share < args.least) + ["a false alarm"] * bool(false)
    failures += ["a wrong `confirmed`"] * any(it.wrongly_confirmed for it in grades)
    if failures:
        print("failed:", "; ".join(failures))
    return not failures
