"""How whole commands find, check and start emulated cards, and what they keep for the next time."""

import json
import os
import shutil
import subprocess
import sys
from collections import Counter

import pytest

import dscan
from tests.emulation.gpu import ROOT
from tests.helpers import run
from tests.studies import make_study

NEEDS_DASK_CUDA = "dask-cuda is not installed; run `make test-cuda`"
# Loaded as sitecustomize, this notes each program that a process starts.
SPY = """
import os, sys
def note(event, arguments):
    if event == "subprocess.Popen" and "-m" in arguments[1]:
        with open(os.environ["LOG"], "a") as log:
            log.write(f"{os.getpid()} start {arguments[1][arguments[1].index('-m') + 1]}\\n")
sys.addaudithook(note)
"""
CHECK = "start dscan.kernels.cuda.check"
WORKER = "start dscan.cluster.worker"


class Machine:
    """An emulated machine with one cache folder, whose cards may change from scan to scan."""

    def __init__(self, emulator, folder):
        """Write a small study into `folder`, and a module that logs each process that starts."""
        self._emulator = emulator
        self.folder = folder
        self.kept = folder / "kept"
        (folder / "spy").mkdir()
        (folder / "spy/sitecustomize.py").write_text(SPY)
        self.bed = make_study(1).write_bed(folder / "in.bed")
        # An import would bring in Zarr, which imports CuPy by itself.
        self.store = dscan.import_genotypes(self.bed, folder / "store").path

    def environment(self, env=None, **settings):
        """Return the environment of a process on this machine, with the emulator's `settings`."""
        log = str(self.folder / "log")
        emulated = self._emulator.environment(log=log, **settings)
        emulated["PYTHONPATH"] += f":{self.folder / 'spy'}"
        return emulated | {"LOG": log, "DSCAN_CACHE_DIR": str(self.kept)} | (env or {})

    def scan(self, *flags, kind="ld", threads=2, status=0, env=None, **settings):
        """Run a scan, check its rows against the CPU's, and set `said`, `devices` and `events`."""
        log = self.folder / "log"
        out = self.folder / "out"
        log.write_text("")
        shutil.rmtree(out, ignore_errors=True)
        command = [kind, self.store, *flags]
        if kind != "ld":
            command += ["--top", 50, "--ld-width", 0]
        done = run(*command, "-o", out, "--threads", threads, env=self.environment(env, **settings))
        assert done.returncode == status, done.stderr
        self.said = done.stderr
        self.events = Counter(line.partition(" ")[2] for line in log.read_text().splitlines())
        if not status:
            result = dscan.open_result(out)
            self.devices = {worker["device"] for worker in result.info()["workers"]}
            options = result.info()["options"]
            expected = getattr(dscan, kind)(
                self.store, self.folder / "cpu", overwrite=True, **options
            )
            assert len(expected.to_arrow())
            assert result.to_arrow().equals(expected.to_arrow())
        return self

    @property
    def engines(self):
        return {device.rpartition("(")[2].rstrip(")") for device in self.devices}


@pytest.fixture
def machine(emulator, tmp_path):
    return Machine(emulator, tmp_path)


def test_a_second_scan_starts_no_process_compiles_nothing_and_makes_one_context(machine):
    first = machine.scan(threads=4).events
    assert (first[CHECK], first["compile"] > 0, first[WORKER]) == (1, True, 0)
    assert "Checking the kernels on GPU 0" in machine.said
    for flags in ([], ["--gpus", 0]):
        assert machine.scan(*flags, threads=4).events == {"import": 1, "context 0": 1}
        assert machine.engines <= {"tensor", "popc"}
        assert "Checking" not in machine.said


@pytest.mark.cuda
def test_several_cards_get_a_dask_cuda_worker_and_one_context_each(machine):
    pytest.importorskip("dask_cuda", reason=NEEDS_DASK_CUDA)
    machine.scan("--gpus", "0,1", gpus=2)
    events = machine.scan("--gpus", "0,1", gpus=2).events
    assert events == {WORKER: 2, "import": 2, "context 0": 1, "context 1": 1}


@pytest.mark.cuda
def test_one_card_of_several_is_driven_without_a_context_on_any_other(machine):
    machine.scan("--gpus", 1, gpus=3)
    assert machine.scan("--gpus", 1, gpus=3).events == {"import": 1, "context 1": 1}
    assert machine.scan("--gpus", 2, gpus=3).events[CHECK] > 0


@pytest.mark.cuda
def test_the_card_starts_while_the_input_is_opened(machine):
    machine.scan()
    code = """if True:
        import os, sys, dscan
        from tests.helpers import wait_until
        def progress(now):
            if now.stage == "import":
                print(wait_until(lambda: "context 0" in open(os.environ["LOG"]).read(), 60))
        open(os.environ["LOG"], "w").close()
        dscan.ld(*sys.argv[1:], progress=progress)
    """
    assert python(code, machine.environment(), machine.bed, machine.folder / "other").split()


def python(code, env, *arguments):
    """Run `code` in a new Python, and return what it has printed."""
    command = [sys.executable, "-c", code, *arguments]
    return subprocess.check_output(command, env=os.environ | env, cwd=ROOT, text=True)


@pytest.mark.cuda
def test_a_changed_driver_compiler_or_source_brings_a_new_check(machine):
    machine.scan()
    assert machine.scan(driver="590.2").events[CHECK] == 1
    assert machine.events["compile"] == 0
    assert machine.scan(nvrtc=[13, 1]).events[CHECK] == 1
    assert machine.events["compile"] > 0

    # A copy of the package, which differs in one header.
    copy = machine.folder / "copy"
    shutil.copytree(ROOT / "dscan", copy / "dscan")
    shutil.copy(dscan.native.native.__file__, copy / "dscan/native")
    with (copy / "dscan/kernels/margin.h").open("a") as header:
        header.write("// changed\n")
    with (machine.folder / "spy/sitecustomize.py").open("a") as spy:
        spy.write("sys.meta_path[:] = [f for f in sys.meta_path if 'Scikit' not in repr(f)]\n")
        spy.write(f"sys.path.insert(0, {str(copy)!r})\n")
    assert machine.scan().events[CHECK] == 1
    assert machine.events["compile"] > 0
    assert machine.scan().events[CHECK] == 0


@pytest.mark.cuda
def test_what_is_kept_may_be_damaged_or_impossible_to_write(machine):
    machine.scan()
    for file in machine.kept.rglob("*"):
        if file.is_file():
            file.write_bytes(file.read_bytes()[1:])
    assert machine.scan().events[CHECK] == 1
    assert machine.scan().events[CHECK] == 0
    assert machine.scan(env={"DSCAN_CACHE_DIR": str(machine.bed / "kept")}).events[CHECK] == 1
    assert "Set DSCAN_CACHE_DIR" in machine.said
    assert machine.engines <= {"tensor", "popc"}


@pytest.mark.cuda
def test_a_hanging_engine_costs_one_time_limit_once(machine):
    how = {"faults": ["stuck_mbarrier"], "time_limit": 10, "env": {"EMULATED_DEADLOCK": "hang"}}
    warning = "wgmma kernel FAILED its check on Emulated GPU and is not used: it did not finish"
    # The engines after it have a process of their own.
    for flags, checks in (([], 2), ([], 0), (["--test", "boost"], 1)):
        assert machine.scan(*flags, kind="epistasis", **how).events[CHECK] == checks
        assert machine.engines <= {"tensor", "popc"}
        assert warning in machine.said


@pytest.mark.cuda
@pytest.mark.parametrize("fault", ["wrong_mma", "mma_traps"])
def test_an_engine_that_is_wrong_or_crashes_gives_way_and_is_not_tried_again(machine, fault):
    for _ in range(2):
        assert machine.scan(faults=[fault]).engines == {"popc"}
        assert "The tensor kernel FAILED its check" in machine.said
    assert machine.events[CHECK] == 0


@pytest.mark.cuda
def test_the_fastest_engine_that_has_passed_is_used(machine):
    machine.scan(kind="epistasis")
    code = """if True:
        import sys
        from dscan.machine.gpus import find_gpus
        from dscan.kernels.cuda.device import Compiler
        from dscan.kernels.cuda.verdicts import Verdicts
        verdicts = Verdicts(find_gpus()[0], Compiler().version)
        verdict = verdicts.get(sys.argv[1], "chi8_paper")
        verdicts.put(verdict._replace(speed=float(sys.argv[2])))
    """
    for engine, speed in (("popc", "1e13"), ("wgmma", "2e13"), ("tensor", "3e13")):
        python(code, machine.environment(), engine, speed)
        assert machine.scan(kind="epistasis").engines == {engine}


@pytest.mark.cuda
def test_a_card_that_was_full_is_tried_again(machine):
    assert machine.scan(memory=1000).devices == {dscan.kernels.CpuKernel().device}
    assert "the card is full" in machine.said
    assert machine.scan().engines <= {"tensor", "popc"}


@pytest.mark.cuda
def test_a_named_card_that_has_stopped_working_is_an_error(machine):
    machine.scan()
    machine.scan("--gpus", 0, threads=4, status=2, faults=["wrong_samples"])
    assert "No kernel passes its check" in machine.said
    assert not (machine.folder / "out").exists()


@pytest.mark.cuda
def test_a_named_card_that_is_too_full_is_an_error_beside_cpu_workers(machine):
    machine.scan()
    assert "free, and this" in machine.scan("--gpus", 0, threads=4, status=2, memory=10**7).said


@pytest.mark.cuda
def test_a_card_in_exclusive_mode_is_checked_before_this_process_takes_it(machine):
    lock = str(machine.folder / "only-context")
    how = {"exclusive": lock, "failures": {"wgmma": "sticky_illegal_address"}}
    assert machine.scan(**how).engines <= {"tensor", "popc"}
    assert "FAILED" not in machine.said
    assert machine.scan(kind="epistasis", **how).engines <= {"tensor", "popc"}
    assert machine.said.count("FAILED") == 1


@pytest.mark.parametrize("gpus", ["auto", "0,1"])
def test_a_command_that_keeps_every_pair_neither_starts_nor_checks_a_card(machine, gpus):
    assert not machine.scan("--min-r2", 0, "--gpus", gpus, threads=5, gpus=2).events
    (worker,) = dscan.open_result(machine.folder / "out").info()["workers"]
    assert (worker["device"], worker["threads"]) == (dscan.kernels.CpuKernel().device, 5)


@pytest.mark.parametrize("threads", [2, pytest.param(17, marks=pytest.mark.cuda)])
def test_a_scan_runs_with_every_card_hidden(machine, threads):
    assert not machine.scan(threads=threads, env={"CUDA_VISIBLE_DEVICES": "-1"}).events["import"]
    assert "Warning" not in machine.said
    assert "Traceback" not in machine.said


@pytest.mark.cuda
@pytest.mark.parametrize("count", [1, 2])
def test_a_scan_runs_on_mig_instances(machine, count):
    visible = ",".join(["MIG-00000000-0002", "MIG-00000000-0003"][:count])
    machine.scan(instances=3, env={"CUDA_VISIBLE_DEVICES": visible})
    assert machine.engines <= {"tensor", "popc"}
    assert machine.events[WORKER] == 2 * (count - 1)
    assert "Warning" not in machine.said


@pytest.mark.cuda
def test_a_gpus_worker_that_cannot_start_is_left_out_unless_it_was_named(machine):
    (machine.folder / "spy/dask_cuda.py").write_text("raise ImportError('no libcuda here')")
    assert machine.scan(gpus=2).devices == {dscan.kernels.CpuKernel().device}
    assert "(sm_90, 1 GB) is NOT USED, since its worker cannot start" in machine.said
    machine.scan("--gpus", "0,1", gpus=2, status=1)
    assert "A worker process has ended" in machine.said


FIND = """if True:
    import json, os, sys
    from dscan.messages.errors import DscanError
    from dscan.machine.gpus import find_gpus
    os.environ.pop("CUDA_VISIBLE_DEVICES")
    os.environ.update(json.loads(sys.argv[1]))
    try:
        print(json.dumps([f"{g.uuid[:5]}{g.uuid[-1]}{'*' * g.is_in_reach}" for g in find_gpus()]))
    except DscanError:
        print("[]")
    assert "cupy" not in sys.modules
"""


@pytest.mark.parametrize(
    ("settings", "visible", "expected"),
    [
        ({}, None, "GPU-00* GPU-10* GPU-20*"),
        ({}, "2, 0", "GPU-20* GPU-00*"),
        ({}, "1,-1,2", "GPU-10*"),
        ({}, "1,7,2", "GPU-10*"),
        ({}, "GPU-2,GPU-00000000-0000", "GPU-20* GPU-00*"),
        ({}, "GPU-", ""),
        ({}, "none", ""),
        ({"lost": 1}, None, "GPU-00* GPU-20*"),
        ({"lost": 1}, "1,2", "GPU-20*"),
        ({"differ": 1}, "1", "GPU-10"),
        ({"differ": 1}, "GPU-1", "GPU-10*"),
        ({"gpus": 1, "instances": 2}, None, "MIG-01 MIG-02"),
        ({"instances": 2}, "1", "MIG-11*"),
        ({"instances": 2}, "MIG-20000000-0002", "MIG-22*"),
    ],
)
def test_nvml_finds_the_cards_that_cuda_would_show(emulator, settings, visible, expected):
    # A star marks those that the submitting process can drive itself.
    variables = {} if visible is None else {"CUDA_VISIBLE_DEVICES": visible}
    printed = python(FIND, emulator.environment(**{"gpus": 3} | settings), json.dumps(variables))
    assert json.loads(printed) == expected.split()
