"""Real Dask processes on loopback, and a study that takes them many tasks."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import dscan
from dscan.fs import folder_at
from dscan.results.manifest import read_manifest
from tests.cluster.forks import ForkedProcess, heed_signals
from tests.helpers import DSCAN, wait_until
from tests.studies import Study

DASK = str(Path(sys.executable).with_name("dask"))
PRELOAD = Path(__file__).with_name("preload.py")
_LOOPBACK = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"]


class LongStudy:
    """78 tiles with some hits in each, and in two so many that a task writes its own file."""

    MIN_R2 = 0.27

    def __init__(self, folder):
        """Write the study's .bed and store in `folder`, and scan it once on one thread."""
        rng = np.random.default_rng(0)
        variants = 24_000
        alleles = (rng.random((variants, 64, 2)) < 0.3).astype(np.int8)
        for first in (100, 15_000):
            alleles[first : first + 520] = alleles[first]
        study = Study(alleles, ["1"] * variants, range(1, variants + 1), np.arange(64) % 2)
        self.bed = study.write_bed(folder / "study.bed")
        self.store = dscan.import_genotypes(self.bed, folder / "store").path
        alone = dscan.ld(self.store, folder / "alone", min_r2=self.MIN_R2, threads=1)
        self.rows = alone.to_arrow()

    def command(self, output, *more):
        """Return the arguments of `dscan` that scan the study into `output`."""
        return ["ld", self.store, "-o", output, "--min-r2", self.MIN_R2, *more]

    def assert_in(self, output):
        """Assert that `output` has exactly one thread's rows, for dscan and for other programs."""
        result = dscan.open_result(output)
        info = result.info()
        assert info["complete"]
        assert info["pairs_done"] == info["pairs_tested"]
        assert sum(worker["pairs_done"] for worker in info["workers"]) == info["pairs_tested"]
        assert result.to_arrow().equals(self.rows)
        assert len(result.to_dask()) == info["hits"] == len(self.rows)
        if Path(output).exists():
            assert len(pq.read_table(output)) == len(self.rows)


def assert_no_row_twice(output):
    """Assert that no pair is twice in the parts that `output` has published so far."""
    tables = [pq.read_table(part, columns=["index_a", "index_b"]) for part in output.glob("part-*")]
    if tables:
        pairs = pa.concat_tables(tables)
        assert len(pairs.group_by(["index_a", "index_b"]).aggregate([])) == len(pairs)


def pairs_done(output):
    """Return the pairs that `output` has committed; 0 if it cannot be opened yet."""
    with suppress(dscan.DscanError):
        return dscan.api.open_either(output).info()["pairs_done"]
    return 0


def devices(info):
    """Return the devices that a result's workers used, without their kernels' names."""
    return {worker["device"].partition(" (")[0] for worker in info["workers"]}


def tiles_of(result):
    """Return the number of tiles in a result's grid."""
    return read_manifest(folder_at(result.path)).grid["tiles"]


class Rig(ExitStack):
    """Starts schedulers, workers and commands for a test, and ends every process that it started.

    Those that need no environment of their own are forked, which is far quicker.
    """

    def __init__(self, folder):
        """Make `folder`, for the processes' logs and the files that steer the workers."""
        super().__init__()
        self.folder = folder
        self.file = folder / "scheduler.json"
        self.tls = []
        self._process_count = 0
        folder.mkdir()
        self.set_pace(0)

    def set_pace(self, seconds):
        """Make the workers sleep for `seconds` before each tile."""
        self._write_setting("pace", seconds)

    def _write_setting(self, name, value):
        """Replace one of the files that tests/preload.py reads, in one step."""
        (self.folder / "next").write_text(str(value))
        (self.folder / "next").replace(self.folder / name)

    def start(self, *command, env=None):
        """Start any program, with `env` added to the environment. Its output goes to its `log`."""
        log = self._new_log()
        with log.open("w") as file:
            process = subprocess.Popen(
                list(map(str, command)),
                stdout=file,
                stderr=file,
                cwd=self.folder,
                preexec_fn=heed_signals,
                env=self._environment(env),
            )
        return self._end_with_rig(process, log)

    def fork(self, program, *arguments, env=None):
        """Start one of the programs of tests/cluster/forks.py. Its imports do not see `env`."""
        log = self._new_log()
        process = ForkedProcess(program, arguments, log, self.folder, self._environment(env))
        return self._end_with_rig(process, log)

    def _new_log(self):
        """Make an empty file for the next process's output, and return its path."""
        self._process_count += 1
        log = self.folder / f"{self._process_count}.log"
        log.touch()
        return log

    def _environment(self, additions):
        return os.environ | {"RIG": str(self.folder)} | (additions or {})

    def _end_with_rig(self, process, log):
        """Arrange for `process` to be killed when the rig closes, and return it with its `log`."""
        process.log = log
        self.callback(process.wait)
        self.callback(process.kill)
        return process

    def scheduler(self, env=None):
        """Start a Dask scheduler, with TLS if `tls` holds the flags for that."""
        self.file.unlink(missing_ok=True)
        arguments = ["scheduler", "--port", 0, "--scheduler-file", self.file, *_LOOPBACK]
        if self.tls:
            arguments += ["--protocol", "tls", *self.tls]
        return self.start(DASK, *arguments, env=env) if env else self.fork(*arguments)

    @property
    def address(self):
        """Wait for the scheduler to start, and return its address."""

        def read_address():
            with suppress(OSError, ValueError):
                return json.loads(self.file.read_text())["address"]

        return wait_until(read_address)

    def workers(self, count, fault="", env=None, preload=True, more=()):
        """Start workers of one thread, and wait until they join. preload.py has the faults."""
        arguments = ["worker", self.address, "--nthreads", 1, "--no-nanny", *_LOOPBACK]
        arguments += [*self.tls, *more]
        if preload:
            arguments += ["--preload", PRELOAD]
        start = partial(self.start, DASK) if env else self.fork
        started = [start(*arguments, env={"RIG_FAULT": fault} | (env or {})) for _ in range(count)]
        for worker in started:
            wait_until(partial(self.has_said, worker, "Registered to"))
        return started

    def submit(self, *arguments, env=None):
        """Start a `dscan` command that runs on the scheduler."""
        arguments = [*arguments, "--scheduler-file", self.file, *self.tls]
        return self.start(DSCAN, *arguments, env=env) if env else self.fork("dscan", *arguments)

    def under_way(self, study, output):
        """Start a scan that is slow until the pace changes, and return it once it has committed."""
        self.set_pace(0.4)
        before = pairs_done(output)
        submitter = self.submit(*study.command(output))
        wait_until(lambda: pairs_done(output) > before or submitter.poll() is not None)
        assert submitter.poll() is None, submitter.log.read_text()
        return submitter

    def finish(self, submitter, status=0):
        """Let a command run to its end at full speed, check its status, and return its output."""
        self.set_pace(0)
        assert submitter.wait(120) == status, submitter.log.read_text()
        assert "Traceback" not in submitter.log.read_text()
        return submitter.log.read_text()

    def hold(self, worker, after=0):
        """Let a worker scan only `after` more tiles."""
        busy = self.folder / f"busy-{worker.pid}"
        self._write_setting(
            f"hold-{worker.pid}", after + (busy.stat().st_size if busy.exists() else 0)
        )

    def release(self, worker):
        """Let a worker that was held scan on."""
        (self.folder / f"hold-{worker.pid}").unlink(missing_ok=True)

    def hold_until(self, condition, *workers):
        """Hold `workers`, and return a scan's `progress` that releases them at `condition`.

        Left to itself, a worker can finish a whole scan before another is ready.
        """
        for worker in workers:
            self.hold(worker)

        def release_when_due(progress):
            if condition(progress):
                for worker in workers:
                    self.release(worker)

        return release_when_due

    def is_busy(self, worker):
        """Tell whether a worker has come to any tile."""
        return (self.folder / f"busy-{worker.pid}").exists()

    @staticmethod
    def has_said(process, words):
        """Tell whether a process has printed `words`. Fail if it has ended without them."""
        ended = process.poll() is not None
        said = words in process.log.read_text()
        assert said or not ended, process.log.read_text()
        return said
