"""Plants one mistake in each of many generated programs, and scores cufault's answers.

    python3 scripts/generator --cufault target/release/cufault --seed 7 --count 300

Each program's correct twin must give no finding, with and without --guard. Needs nvcc, unless
--kernels is up to date. Exits 1 on a false alarm, a wrong `confirmed`, or a score below --least.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import kernels
from programs import Pair, draw

HOST = Path(__file__).resolve().with_name("host.py")
TWINS_PER_PROCESS = 75
TIME_LIMIT_S = 120


@dataclass
class Ran:
    status: int
    findings: list[dict[str, Any]]
    launches: int
    output: str


def run(args: argparse.Namespace, form: str, pairs: list[Pair], options: tuple[str, ...], trace: Path) -> Ran:
    report = trace.with_suffix(".json")
    command = ["timeout", "-k5", str(TIME_LIMIT_S), args.cufault.resolve(), "run", "--device", args.device, *options]
    command += ["-o", trace, "--json", report, "--", sys.executable, "-S", HOST, str(args.seed), form]
    command += [str(pair.number) for pair in pairs]
    # A context with one queue is quicker to make, but its streams cannot race.
    queues = {} if any(pair.cause == "stream-race" for pair in pairs) else {"CUDA_DEVICE_MAX_CONNECTIONS": "1"}
    done = subprocess.run(
        command, cwd=args.kernels, env=os.environ | queues, capture_output=True, text=True, errors="replace", check=False
    )
    answer = json.loads(report.read_text()) if report.exists() else {}
    return Ran(done.returncode, answer.get("findings", []), answer.get("launches", 0), done.stderr)


def grade(pair: Pair, ran: Ran) -> list[str]:
    """The tallies that an answer counts towards; the first is its verdict."""
    if not ran.findings:
        return ["missed"]
    finding, faulty = ran.findings[0], pair.faulty
    causes = (pair.cause, pair.answer.alike)
    if finding["cause"] not in causes or faulty.name not in (finding["kernel"] or faulty.name):
        return ["wrong", *["wrong and confirmed"] * (finding["confidence"] == "confirmed")]
    tallies = ["right", finding["confidence"], *["as the cause that looks alike"] * (finding["cause"] != pair.cause)]
    if argument := pair.answer.argument:
        parameter = {"direct": faulty.arguments.index(argument), "constant": None}.get(faulty.passing, 0)
        tallies.append("right parameter" if finding["parameter"] == parameter else "wrong parameter")
    return tallies


def score_faulty(args: argparse.Namespace, pair: Pair, scratch: Path) -> list[str]:
    trace = scratch / f"faulty-{pair.number}"
    ran = run(args, "faulty", [pair], pair.answer.guard, trace)
    tallies = grade(pair, ran)
    amiss = tallies[0] != "right" or "wrong parameter" in tallies
    if amiss or args.verbose:
        said = next((f"{it['cause']}, {it['confidence']}: {it['summary']}" for it in ran.findings), "nothing")
        print(f"{tallies[-1]}: {pair.faulty.name} {pair.mistake} (exit {ran.status}) -> {said}", flush=True)
    if args.keep:
        (args.keep / f"{pair.number}.txt").write_text(ran.output)
        for capsule in trace.glob("*.capsule") if amiss else []:
            shutil.copy(capsule, args.keep / f"{pair.number}.capsule")
    shutil.rmtree(trace, ignore_errors=True)
    return tallies


def false_alarms(args: argparse.Namespace, pairs: list[Pair], scratch: Path) -> int:
    """Runs the twins in one process, and halves the list to find any that is not clean."""
    for options in (), ("--guard",):
        ran = run(args, "correct", pairs, options, scratch / f"correct-{pairs[0].number}-{len(pairs)}-{len(options)}")
        if not ran.status and not ran.findings and ran.launches >= len(pairs):
            continue
        if len(pairs) == 1:
            print(f"false alarm: {pairs[0].correct.name} (exit {ran.status})\n{ran.output}", flush=True)
            return 1
        halves = pairs[: len(pairs) // 2], pairs[len(pairs) // 2 :]
        return max(1, sum(false_alarms(args, half, scratch) for half in halves))
    return 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--cufault", type=Path, help="without it, the kernels are only compiled")
    parser.add_argument("--device", choices=["gpu", "cpu"], default="gpu")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=300)
    parser.add_argument("--only", nargs="+", help="run only these causes, mistakes, shapes or numbers, and no twins")
    parser.add_argument("--kernels", type=Path, default=Path("target/generated"), help="where the kernels go")
    parser.add_argument("--keep", type=Path, help="save each report here, and the capsule of each wrong answer")
    parser.add_argument("--least", type=float, default=95, help="the percentage of right causes that passes")
    parser.add_argument("--jobs", type=int, default=4)
    parser.add_argument("--verbose", action="store_true", help="list the right answers too")
    args = parser.parse_args()

    pairs = [draw(args.seed, number) for number in range(args.count)]
    kernels.build([program for pair in pairs for program in (pair.faulty, pair.correct)], args.kernels, args.jobs)
    if not args.cufault:
        return 0
    if args.keep:
        args.keep.mkdir(parents=True, exist_ok=True)
    if args.device == "cpu":
        # It runs streams in order, and has no tensor cores.
        pairs = [pair for pair in pairs if pair.cause != "stream-race" and pair.faulty.shape != "tensor_gemm"]
    if args.only:
        pairs = [it for it in pairs if {it.cause, it.mistake, it.faulty.shape, str(it.number)} & {*args.only}]
    twins = [] if args.only else [pairs[at : at + TWINS_PER_PROCESS] for at in range(0, len(pairs), TWINS_PER_PROCESS)]
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(args.jobs) as pool:
        alarms = pool.map(lambda batch: false_alarms(args, batch, Path(scratch)), twins)
        grades = list(pool.map(lambda pair: score_faulty(args, pair, Path(scratch)), pairs))
        false = sum(alarms)

    for cause in dict.fromkeys(pair.cause for pair in pairs):
        counts = Counter(tally for pair, tallies in zip(pairs, grades) if pair.cause == cause for tally in tallies)
        planted = counts["right"] + counts["wrong"] + counts["missed"]
        print(f"{cause:22} {counts['right']:3} of {planted:3} right, {counts['confirmed']:3} confirmed")
    totals = Counter(tally for tallies in grades for tally in tallies)
    print(f"{len(pairs)} programs:", ", ".join(f"{count} {tally}" for tally, count in sorted(totals.items())))
    print(f"{sum(map(len, twins))} correct twins: {false} false alarms")
    return int(bool(false or totals["wrong and confirmed"] or 100 * totals["right"] < args.least * len(pairs)))


if __name__ == "__main__":
    sys.exit(main())
