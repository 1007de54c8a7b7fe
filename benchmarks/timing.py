"""Timing whole commands, and the table that the figures go into."""

import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

# A child starts with its parent's peak memory on its account, so a small process starts it.
_LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
code = subprocess.call(sys.argv[1:], stdout=sys.stderr)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(code)
"""

Word = str | int | float | Path


@dataclass(frozen=True)
class Run:
    seconds: float
    megabytes: float


def timed(
    *command: Word, repeats: int = 1, output: Path | None = None, cwd: Path | None = None
) -> Run:
    """The median time and the highest peak memory of `repeats` runs, each with a new `output`."""
    runs = []
    for _ in range(repeats):
        if output:
            # The private folder has the import, which is a part of the time.
            for folder in (output, f"{output}.private"):
                shutil.rmtree(folder, ignore_errors=True)
        # Or the run would wait for what the last one, or its peer, has left to write.
        os.sync()
        done = subprocess.run(
            [sys.executable, "-c", _LAUNCHER, *map(str, command)],
            capture_output=True,
            text=True,
            cwd=cwd,
        )
        if done.returncode:
            raise RuntimeError(f"{' '.join(map(str, command))} failed:\n{done.stderr}")
        seconds, peak = map(float, done.stdout.split())
        runs.append(Run(seconds, peak * (1 if sys.platform == "darwin" else 1024) / 1e6))
    median = sorted(run.seconds for run in runs)[len(runs) // 2]
    return Run(median, max(run.megabytes for run in runs))


def dscan(*arguments: Word, repeats: int = 1) -> Run:
    command = Path(sys.executable).with_name("dscan")
    output = Path(str(arguments[arguments.index("-o") + 1]))
    return timed(command, *arguments, "--quiet", "--overwrite", repeats=repeats, output=output)


def row(name: str, measure: str, figure: str, target: str = "") -> None:
    print(f"| {name} | {measure} | {figure} | {target} |", flush=True)
