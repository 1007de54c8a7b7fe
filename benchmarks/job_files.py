"""How the time of `dscan submit` grows with the number of scans in its job file."""

import shutil
import time
from pathlib import Path

import dscan
from benchmarks.timing import row
from dscan.analyses import find_analysis
from dscan.jobs.job_file import read_job_file

SCANS = (15, 150, 550)
_SCAN = '[[scan]]\nkind = "ld"\ninput = "study.zarr"\noutput = "results/{number}"\n'


def run(folder: Path) -> None:
    """Time job files of many tiny scans, and compare the time per scan with that of the fewest."""
    folder = folder / "job-files"
    dscan.simulate(folder / "study.zarr", cases=50, controls=50, variants=50, ld_block=5)
    # The first job also imports the library.
    _time_job_file(folder, 1)
    reading, running = zip(*(_time_job_file(folder, scans) for scans in SCANS), strict=True)
    for step, seconds in (("reading and checking", reading), ("the whole run", running)):
        per_scan = [taken / scans for taken, scans in zip(seconds, SCANS, strict=True)]
        for scans, taken in zip(SCANS, per_scan, strict=True):
            row(
                f"job file of {scans} scans",
                f"CPU time per scan for {step}, as a ratio to that with {SCANS[0]} scans",
                f"{taken / per_scan[0]:.2f} ({1000 * taken:.2f} ms)",
                "1",
            )


def _time_job_file(folder: Path, scans: int) -> tuple[float, float]:
    """Return the CPU seconds that it takes to read a job file of `scans` scans, and to run it."""
    shutil.rmtree(folder / "results", ignore_errors=True)
    job = folder / "job.toml"
    job.write_text("".join(_SCAN.format(number=number) for number in range(scans)))
    started = time.process_time()
    read_job_file(job, {}, False, False, find_analysis)
    was_read = time.process_time()
    dscan.submit(job, threads=1, gpus="none")
    return was_read - started, time.process_time() - was_read
