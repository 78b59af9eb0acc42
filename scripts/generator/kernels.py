"""Writes programs' kernels as CUDA, several to a file, and compiles those to PTX or on to machine code."""

import re
import subprocess
import textwrap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from model import Program

STYLES = {"": "plain", "-lineinfo": "lines", "-G": "debug"}
PRELUDE = """// Written by scripts/generator.
#include <cassert>
#include <cuda_fp16.h>
#include <mma.h>

extern __shared__ __align__(16) unsigned char pool[];

// Copies indexes, after a delay.
extern "C" __global__ void relay(const unsigned* from, unsigned* to, int words, int delay) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    for (const long long start = clock64(); clock64() - start < delay;) {}
    if (i < words) to[i] = from[i];
}

// Other work of the same program.
extern "C" __global__ void tick(unsigned char* counters, int count) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count) counters[i]++;
}
"""


def unmarked(body: str) -> str:
    body = re.sub(r"\[\[(\w+) <:? (\w+)\]\]", r"\1 < \2", body)
    return re.sub(r"/\*\w+\*/|<<(.*?)>>", r"\1", body).replace("WIDE ", "(size_t)")


def source(p: Program) -> str:
    body = unmarked(p.body)
    declared = [f"{argument.ctype} {argument.name}" for argument in p.arguments]
    lines = [f"namespace {p.name}_ns {{", f"using T = {p.element};", f"using I = {p.index};", p.helpers]
    parameters = ", ".join(declared)
    if p.passing != "direct":
        lines.append(f"struct Job {{ {'; '.join(declared)}; }};")
        fields = ", ".join(argument.name for argument in p.arguments)
        given, parameters = {
            "value": ("job", "Job job"),
            "device": ("*job", "const Job* job"),
            "constant": (f"{p.name}_job", ""),
        }[p.passing]
        lines += [f'extern "C" {{ __constant__ Job {given}; }}'] * (p.passing == "constant")
    else:
        fields, given = "", ""
    generic = "template <typename T> " * p.template
    if p.outlined:
        lines.append(function(f"{generic}__device__ {p.outlined} void work({', '.join(declared)})", body))
        body = f"work{'<T>' * p.template}({', '.join(argument.name for argument in p.arguments)});"
    if fields:
        body = "".join(f"const auto {name} = ({given}).{name};\n" for name in fields.split(", ")) + body
    bounds = f"__launch_bounds__({p.bounded}) " * (p.bounded > 0)
    lines.append(function(f"{generic}__global__ void {bounds}{p.name}({parameters})", body))
    lines += [f"template __global__ void {p.name}<T>({parameters});"] * p.template
    return "\n".join(filter(None, [*lines, "}\n"]))


def function(head: str, body: str) -> str:
    return f"{head} {{\n{textwrap.indent(body, '    ')}\n}}"


def build(programs: list[Program], wanted: set[str], folder: Path, jobs: int, machine_code: bool) -> None:
    files: dict[str, list[Program]] = {}
    for p in {(p.module, p.name): p for p in programs if p.module in wanted}.values():
        files.setdefault(p.module, []).append(p)
    modules = {stem: ("\n".join([PRELUDE, *map(source, group)]), group[0].flags) for stem, group in files.items()}
    compile_modules(modules, folder, jobs, machine_code)


def compile_modules(modules: dict[str, tuple[str, str]], folder: Path, jobs: int, machine_code: bool) -> None:
    """Takes each module's source and flags. Compiles those that changed, so an up-to-date folder needs no nvcc."""
    folder.mkdir(parents=True, exist_ok=True)

    def compile_file(stem: str) -> None:
        cuda, ptx = folder / f"{stem}.cu", folder / f"{stem}.ptx"
        text, style = modules[stem]
        if ptx.exists() and cuda.read_text() == text:
            return
        ptx.unlink(missing_ok=True)
        ptx.with_suffix(".cubin").unlink(missing_ok=True)
        cuda.write_text(text)
        architecture = 90 if "cp.async.bulk" in text else 80
        flags = ["-ptx", f"-arch=sm_{architecture}", "-w", *style.split()]
        subprocess.run(["nvcc", *flags, cuda.name, "-o", ptx.name], cwd=folder, check=True)
        # The same text on every machine: sources beside it, and the toolkit in its usual place.
        compiled = ptx.read_text().replace(f'"{folder.resolve()}/', '"')
        ptx.write_text(re.sub(r'(?m)^(\s*\.file\s+\d+ ")/.*/include/', r"\1/usr/local/cuda/include/", compiled))

    def assemble(stem: str) -> None:
        """Without -lineinfo or -G, with which a cubin holds its PTX."""
        if not (folder / f"{stem}.cubin").exists():
            flags = ["-cubin", "-arch=sm_90", "-w"]
            subprocess.run(["nvcc", *flags, f"{stem}.cu", "-o", f"{stem}.cubin"], cwd=folder, check=True)

    with ThreadPoolExecutor(jobs) as pool:
        list(pool.map(compile_file, modules))
        list(pool.map(assemble, modules if machine_code else []))
