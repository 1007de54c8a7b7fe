"""Loaded into `dask worker` processes, so that a test can set their pace and script faults."""

import os
import time
from pathlib import Path

import dscan
from dscan.machine import seams

RIG, FAULT = Path(os.environ["RIG"]), os.environ.get("RIG_FAULT")


def is_held(tile):
    try:
        return tile > int((RIG / f"hold-{os.getpid()}").read_text())
    except FileNotFoundError:
        return False


def pace():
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


seams.before_tile = pace
if FAULT == "twice":
    seams.runs_of_a_task = 2
if FAULT == "stillborn":
    seams.before_pairs = lambda: os._exit(1)
if FAULT == "old":
    dscan.__version__ = "0.0.1"


def dask_setup(worker):
    if FAULT == "gpu":
        # What marks a worker of dask-cuda.
        worker.plugins["gpu"] = type("CPUAffinity", (), {"__module__": "dask_cuda.plugins"})()
