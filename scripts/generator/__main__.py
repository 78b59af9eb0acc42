"""Plants one mistake in each of many generated programs, and scores cufault's answers.

    python3 scripts/generator --cufault target/release/cufault --seed 7 --count 300

Each program's correct twin must give no finding, with and without --guard. Needs nvcc, unless
--kernels is up to date. Exits 1 on a false alarm, a wrong `confirmed`, a program that does not
fail as planted, or a score below a threshold. With --invariance, it exits 1 if an answer changes
with something that should not matter.

With --check, the mistakes raise no error, and every program runs under `cufault run --check`.
It exits 1 on a false alarm, a wrong `confirmed` or a score below --least.
"""

import argparse
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import invariance
import kernels
from grading import Grade, grade, percent, tallies
from keeping import keep
from model import blocks
from programs import PER_MODULE, Pair, draw
from running import Runner, say
from silent import scoring

TWINS_PER_PROCESS = 30


def labels(pair: Pair) -> set[str]:
    return {pair.cause, pair.family, pair.mistake, pair.faulty.shape, str(pair.number)}


def choose(args: argparse.Namespace, runner: Runner, drawn: list[Pair]) -> list[Pair]:
    pairs = [it for it in drawn if it.number < args.count and (not args.only or labels(it) & {*args.only})]
    if unknown := {*(args.only or [])}.difference(*map(labels, pairs)):
        sys.exit(f"none of the first {args.count} programs matches --only {' '.join(sorted(unknown))}")
    if not (pairs := [it for it in pairs if runner.can_run(it.faulty)]):
        sys.exit("the CPU device can run none of these programs")
    return pairs


def false_alarms(runner: Runner, pairs: list[Pair]) -> int:
    """Runs the twins in one process, and halves the list to find any that is not clean."""
    for options in (), ("--guard",):
        ran = runner.run([pair.correct for pair in pairs], options)
        if not ran.status and not ran.findings and ran.launches >= len(pairs):
            continue
        if len(pairs) == 1:
            say(f"false alarm: {pairs[0].correct.name} (exit {ran.status})\n{ran.output}")
            return 1
        halves = pairs[: len(pairs) // 2], pairs[len(pairs) // 2 :]
        return max(1, sum(false_alarms(runner, half) for half in halves))
    return 0


def score(args: argparse.Namespace, runner: Runner) -> bool:
    # Whole modules, so that --count and --only do not change what is in one.
    numbers = range(blocks(args.count, PER_MODULE) * PER_MODULE)
    if args.only and all(it.isdecimal() for it in args.only):
        modules = {int(it) // PER_MODULE for it in args.only}
        drawn = [draw(args.seed, number) for number in numbers if number // PER_MODULE in modules]
    else:
        drawn = [draw(args.seed, number) for number in numbers]
    pairs = choose(args, runner, drawn)
    programs = [program for pair in drawn for program in (pair.faulty, pair.correct)]
    kernels.build(programs, {pair.faulty.module for pair in pairs}, args.kernels, args.jobs, args.no_ptx)
    if not args.cufault:
        return True

    def score_one(pair: Pair) -> Grade:
        ran = runner.run([pair.faulty], pair.answer.guard)
        graded = grade(pair, ran)
        if graded.verdict != "right" or args.verbose:
            say(str(graded))
            if args.keep:
                keep(args.keep, str(pair.number), pair, pair.faulty, ran)
        return graded

    twins = [] if args.only or args.no_twins else pairs
    batches = [twins[at : at + TWINS_PER_PROCESS] for at in range(0, len(twins), TWINS_PER_PROCESS)]
    with ThreadPoolExecutor(args.jobs) as pool:
        alarms = pool.map(lambda batch: false_alarms(runner, batch), batches)
        grades = list(pool.map(score_one, pairs))
        false = sum(alarms)
    print(f"{tallies(grades)}\n{len(twins)} correct twins: {false} false alarms")

    least = {"first": args.least, "first or runner-up": args.least_second, "right and confirmed": args.least_confirmed}
    failures = [f"under {it:g}% {column}" for column, it in least.items() if percent(grades, column) < it]
    failures += ["a wrong `confirmed`"] * any(it.wrongly_confirmed for it in grades) + ["a false alarm"] * bool(false)
    failures += ["a program that did not fail as planted"] * any(not it.sound for it in grades)
    if failures:
        print("failed:", "; ".join(failures))
    return not failures


def check_invariance(args: argparse.Namespace, runner: Runner) -> bool:
    drawn = [invariance.draw_original(args.seed, number) for number in range(args.count)]
    variants = {pair.number: invariance.variants(args.seed, pair) for pair in drawn}
    pairs = choose(args, runner, drawn)
    programs = {it.number: [it.faulty, *(variant.program for variant in variants[it.number])] for it in drawn}
    wanted = {program.module for pair in pairs for program in programs[pair.number]}
    every = [program for group in programs.values() for program in group]
    kernels.build(every, wanted, args.kernels, args.jobs, args.no_ptx)
    if not args.cufault:
        return True

    def count_changes(pair: Pair) -> int:
        original, changed = runner.run([pair.faulty], pair.answer.guard), 0
        for variant in variants[pair.number]:
            varied = runner.run([variant.program], pair.answer.guard)
            differences = invariance.differences(variant, original, varied)
            changed += bool(differences)
            if differences or args.verbose:
                said = "; ".join(differences) or "the same"
                say(f"{pair.number:4} {pair.faulty.shape} {pair.mistake}, {variant.name}: {said}")
                if args.keep:
                    keep(args.keep, f"{pair.number}-original", pair, pair.faulty, original)
                    keep(args.keep, f"{pair.number}-{variant.name}", pair, variant.program, varied)
        return changed

    with ThreadPoolExecutor(args.jobs) as pool:
        changed = sum(pool.map(count_changes, pairs))
    total = sum(len(variants[it.number]) for it in pairs)
    print(f"{total} variants of {len(pairs)} programs: {changed} answers changed")
    return not changed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add = parser.add_argument
    add("--cufault", type=Path, help="without it, the kernels are only compiled")
    add("--device", choices=["gpu", "cpu"], default="gpu")
    add("--seed", type=int, default=0)
    add("--count", type=int, default=300)
    add_mode = parser.add_mutually_exclusive_group().add_argument
    add_mode("--invariance", action="store_true", help="compare the answers for variants of each program")
    add_mode("--check", action="store_true", help="plant bugs that raise no error, and score `run --check`")
    add("--baseline", action="store_true", help="with --check: use plain `run`, and list the programs that fail there")
    add("--only", nargs="+", help="run only these causes, families, mistakes, shapes or numbers; twins only if --check")
    add("--no-ptx", action="store_true", help="give the driver sm_90 machine code alone, built without -lineinfo or -G")
    add("--no-twins", action="store_true", help="do not run the correct twins")
    add("--kernels", type=Path, default=Path("target/generated"), help="where the kernels of every seed are kept")
    add("--keep", type=Path, help="save the program, the report and the capsule of each listed answer here")
    add("--least", type=float, default=95, help="the percentage that must have the true cause first")
    add("--least-second", type=float, default=99, help="the same, first or as the runner-up")
    add("--least-confirmed", type=float, default=70, help="the same, first and confirmed")
    add("--jobs", type=int, default=4)
    add("--verbose", action="store_true", help="list the answers that are right and confirmed too")
    args = parser.parse_args()
    if args.count < 1 or args.jobs < 1:
        parser.error("--count and --jobs must be at least 1")
    if args.cufault and not args.cufault.is_file():
        parser.error(f"{args.cufault} is not a file")
    if args.no_ptx and args.device == "cpu":
        parser.error("the CPU device runs no machine code")
    if args.baseline and not args.check:
        parser.error("--baseline needs --check")
    runner = Runner(args.cufault, args.device, args.kernels, "cubin" if args.no_ptx else "ptx")
    mode = scoring.score if args.check else check_invariance if args.invariance else score
    return int(not mode(args, runner))


if __name__ == "__main__":
    sys.exit(main())
