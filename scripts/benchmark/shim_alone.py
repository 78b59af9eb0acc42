#!/usr/bin/env python3
"""Measures the shim alone, against a driver whose launches do nothing.

    scripts/benchmark/shim_alone.py target/release/cufault [time] [instructions] [pytorch] [report] [long]

Needs gcc but no GPU; valgrind for instructions; and for pytorch and report, any build of torch, and transformers.
Prints rows of Markdown tables, and exits 1 if a launch is not on record. docs/performance.md gives the method.
"""

import argparse
import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from statistics import median

from idle_steps import STEPS
from measure import WARM_UP, heading, parser_for, peak_megabytes, row, title
from process import CUFAULT_OPTIONS, EndedEarly, Process
from turns import in_turns, pin, plain_step, ratio, take_turns

HERE = Path(__file__).resolve().parent
THREADS = (1, 8)
MODES = ("run", "guard")
# Enough to get past the launches that `--guard` checks.
UNTIMED = 200
# Enough to get past the first launches, each of which has a progress mark.
COUNTED = (20_000, 40_000)
# The second is enough to fill the log's window.
BEFORE_FAULT = (1_000, 500_000)
# The CPU device's driver takes another name of the same length, so that both can be loaded.
DRIVER, BEHIND = "libcuda.so.1", "libcpud.so.1"


@dataclass
class Result:
    wall: float
    processor: float
    megabytes: float
    own_megabytes: float = 0
    disk_megabytes: float = 0


class Bench:
    def __init__(self, options: argparse.Namespace, work: Path) -> None:
        self.options, self.work, self.cufault = options, work, options.cufault.resolve()
        copy = f'cp "${{LD_LIBRARY_PATH%%:*}}/{DRIVER}" {BEHIND}'
        subprocess.run([self.cufault, "run", "--device=cpu", "sh", "-c", copy], cwd=work, capture_output=True, check=False)
        cpu_driver = (work / BEHIND).read_bytes()
        (work / BEHIND).unlink()
        (work / BEHIND).write_bytes(cpu_driver.replace(DRIVER.encode(), BEHIND.encode()))
        linking = ["-O2", "-D_GNU_SOURCE", "-L.", "-Wl,--no-as-needed", f"-l:{BEHIND}"]
        shared = ["-shared", "-fPIC", f"-Wl,-soname,{DRIVER}", "-o", DRIVER]
        subprocess.run(["gcc", HERE / "idle_driver.c", *shared, *linking], cwd=work, check=True)
        linking.insert(-1, f"-l:{DRIVER}")
        subprocess.run(["gcc", HERE / "idle_launches.c", "-pthread", *linking], cwd=work, check=True)
        shared = ["-shared", "-fPIC", "-o", "operators.so"]
        subprocess.run(["gcc", HERE / "idle_operators.c", *shared, *linking], cwd=work, check=True)
        os.environ["LD_LIBRARY_PATH"] = str(work)

    def run(self, mode: str, threads: int, launches: int, tool: Sequence[str] = ()) -> Result:
        """`launches` is for all threads together."""
        trace, report = self.work / "trace", self.work / "report.json"
        shutil.rmtree(trace, ignore_errors=True)
        is_wrapped, each = mode != "plain", launches // threads
        options = ["-o", str(trace), "--json", str(report), *CUFAULT_OPTIONS.get(mode, [])]
        wrapper = [str(self.cufault), "run", *options, "--"] * is_wrapped
        command = [*wrapper, *tool, "./a.out", str(threads), str(each), str(UNTIMED)]
        child = subprocess.Popen(command, cwd=self.work, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
        own = disk = 0.0
        while child.poll() is None:
            time.sleep(0.1)
            # The process may end, and compaction may remove a file, at any moment.
            with contextlib.suppress(FileNotFoundError, IndexError):
                own = peak_megabytes(child.pid)
                disk = max(disk, sum(file.stat().st_blocks for file in trace.rglob("*")) * 512 / 1e6)
        output, errors = child.communicate()
        if child.returncode or is_wrapped and json.loads(report.read_text())["launches"] != UNTIMED + each * threads:
            sys.exit(f"the run failed, or lost a launch:\n{errors}")
        wall, processor, kibibytes = map(float, output.split())
        return Result(wall, processor, kibibytes * 1024 / 1e6, own, disk)

    def time(self) -> None:
        launches, kinds = self.options.launches, [(it, count) for count in THREADS for it in ("plain", *MODES)]
        results: dict[tuple[str, int], list[Result]] = {kind: [] for kind in kinds}
        for kind in in_turns(kinds, self.options.rounds):
            results[kind].append(self.run(*kind, launches))

        def added(mode: str, threads: int, clock: str) -> str:
            plain = median(getattr(it, clock) for it in results["plain", threads])
            each = [(getattr(it, clock) - plain) / launches * 1e9 for it in results[mode, threads]]
            return f"{median(each):.0f} ns ({min(each):.0f} to {max(each):.0f})"

        heading("mode", f"threads, on {len(os.sched_getaffinity(0))} cores", "wall time added to a launch", "processor time")
        for mode, threads in product(MODES, THREADS):
            row(title(mode), threads, added(mode, threads, "wall"), added(mode, threads, "processor"))

    def instructions(self) -> None:
        def count(mode: str, launches: int) -> int:
            tool = ["valgrind", "-q", "--tool=cachegrind", "--cache-sim=no", "--cachegrind-out-file=counts"]
            self.run(mode, 1, launches, tool)
            return int(re.findall(r"^summary: (\d+)", (self.work / "counts").read_text(), re.MULTILINE)[0])

        few, many = COUNTED
        heading("instructions a launch", "plain", *map(title, MODES))
        row("1 thread", *(round((count(it, many) - count(it, few)) / (many - few)) for it in ("plain", *MODES)))

    def steps(self, name: str) -> list[str]:
        return [sys.executable, str(HERE / "idle_steps.py"), str(self.work / "operators.so"), name]

    def report(self) -> None:
        """The part of the time to a report that grows with the run: all but the replays."""

        def seconds(launches: int) -> float:
            command = [str(self.cufault), "run", "--no-replay", "-o", "trace", *self.steps("transformer"), str(launches)]
            pipe = subprocess.PIPE
            with subprocess.Popen(command, cwd=self.work, stdout=pipe, stderr=pipe, text=True) as child:
                assert child.stderr
                is_reported, now = any(line.startswith("error[") for line in child.stderr), time.monotonic()
                fault = child.communicate()[0]
            return now - float(fault) if is_reported else sys.exit("the fault was not reported")

        heading("PyTorch's launches before a fault", "until it is on record and reported")
        for launches in BEFORE_FAULT:
            row(f"{launches:,}", f"{median(seconds(launches) for _ in range(3)):.2f} s")

    def pytorch(self) -> None:
        heading("PyTorch's operators", "launches", "plain, a launch", *(f"{title(it)} adds" for it in MODES))
        for name in STEPS:
            program = self.steps(name)
            group = [
                Process(str(self.cufault), mode, program, Path(tempfile.mkdtemp(dir=self.work)))
                for mode in ["plain", *MODES] * self.options.copies
            ]
            try:
                for process in group:
                    process.await_start()
                    process.time(WARM_UP)
                pin(group)
                times = take_turns(group, 1, self.options.turns)
                group[0].close()
                launches = int(group[0].last_words())
            except EndedEarly as error:
                sys.exit(str(error))
            finally:
                for process in group:
                    process.kill()
            plain = plain_step(times) / launches * 1e9
            ratios = [ratio(times, mode) for mode in MODES]
            row(name, f"{launches:,}", f"{plain:,.0f} ns", *(f"{(it.value - 1) * plain:,.0f} ns, {it}" for it in ratios))

    def long(self) -> None:
        plain = self.run("plain", 1, 1)
        heading("launches", "added to the program", "cufault's own process", "most on disk")
        for launches in self.options.long_run // 10, self.options.long_run:
            ran = self.run("run", 1, launches)
            sizes = ran.megabytes - plain.megabytes, ran.own_megabytes, ran.disk_megabytes
            row(f"{launches:,}", *(f"{size:.0f} MB" for size in sizes))


def main() -> None:
    parts = {part.__name__: part for part in (Bench.time, Bench.instructions, Bench.pytorch, Bench.report, Bench.long)}
    parser = parser_for(__doc__, parts)
    add = parser.add_argument
    add("--launches", type=int, default=2_000_000, help="in each timed run")
    add("--rounds", type=int, default=7, help="timed runs of each kind")
    add("--copies", type=int, default=5, help="PyTorch processes for each mode")
    add("--turns", type=int, default=100, help="timed steps for each of those")
    add("--long-run", type=int, default=100_000_000, help="the launches of the longest run")
    options = parser.parse_args()
    if not options.cufault.is_file():
        parser.error(f"{options.cufault} is not a file")
    with tempfile.TemporaryDirectory() as work:
        bench = Bench(options, Path(work))
        for name in options.parts or parts:
            parts[name](bench)


if __name__ == "__main__":
    main()
