"""Loaded into processes that scan tiles, so that a test can set their pace and script faults."""

import os
import time
from pathlib import Path

import dscan
from dscan.cluster.slot import WorkSlot
from dscan.machine import seams

RIG = Path(os.environ["RIG"])
FAULT = os.environ.get("RIG_FAULT")


def is_held(tile):
    """Tell whether the test has forbidden this worker to begin its `tile`-th tile."""
    try:
        return tile > int((RIG / f"hold-{os.getpid()}").read_text())
    except FileNotFoundError:
        return False


def before_tile():
    """Show that this worker is busy, and then fail, wait or sleep as the test has asked."""
    # A byte for each tile that it has come to.
    with (RIG / f"busy-{os.getpid()}").open("ab") as file:
        file.write(b".")
        tile = file.tell()
    if FAULT == "broken":
        raise OSError("the mount has gone")
    if FAULT == "deadly":
        os._exit(1)
    while is_held(tile):
        time.sleep(0.01)
    time.sleep(float((RIG / "pace").read_text()))


def twice(run):
    """Wrap `run` so that a task runs twice, and only its second result is sent."""

    def run_twice(*arguments):
        run(*arguments)
        return run(*arguments)

    return run_twice


seams.before_tile = before_tile
if FAULT == "twice":
    WorkSlot.run = twice(WorkSlot.run)
if FAULT == "stillborn":
    seams.before_pairs = lambda: os._exit(1)
if FAULT == "old":
    dscan.__version__ = "0.0.1"


def dask_setup(worker):
    """Make the worker look like one of dask-cuda, if the test has asked for a GPU worker."""
    if FAULT == "gpu":
        # What marks a worker of dask-cuda.
        worker.plugins["gpu"] = type("CPUAffinity", (), {"__module__": "dask_cuda.plugins"})()
