"""Loaded into `dask worker` processes, so that a test can set their pace and script faults."""

import os
import time
from pathlib import Path

import dscan
from dscan.scans.scanner import TileScanner
from dscan.scans.work import TileRunner

RIG, FAULT = Path(os.environ["RIG"]), os.environ.get("RIG_FAULT")
# Dask runs this file twice, in one namespace.
candidates, run = globals().setdefault("REAL", (TileScanner.candidates, TileRunner.run))


def paced(tiles):
    for tile in tiles:
        (RIG / f"busy-{os.getpid()}").touch()
        if FAULT == "broken":
            raise OSError("the mount has gone")
        if FAULT == "deadly":
            os._exit(1)
        while (RIG / f"hold-{os.getpid()}").exists():
            time.sleep(0.01)
        time.sleep(float((RIG / "pace").read_text()))
        yield tile


def run_twice(runner, tiles, checkpoint):
    run(runner, tiles, checkpoint)
    return run(runner, tiles, checkpoint)


TileScanner.candidates = lambda scanner, tiles, screen: candidates(scanner, paced(tiles), screen)
if FAULT == "twice":
    TileRunner.run = run_twice
if FAULT == "stillborn":
    TileRunner.__init__ = lambda *_: os._exit(1)
if FAULT == "old":
    dscan.__version__ = "0.0.1"


def dask_setup(worker):
    if FAULT == "gpu":
        # What marks a worker of dask-cuda.
        worker.plugins["gpu"] = type("CPUAffinity", (), {"__module__": "dask_cuda.plugins"})()
