import gc
import os
import shutil
from pathlib import Path

import pytest

# The kernels' tests must run without Dask, Zarr and Arrow, so fixtures import what they need.

DATA = Path(os.environ.get("DSCAN_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))

# Tests run on every core, where idle BLAS threads would only spin.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

ON_GPU = bool(os.environ.get("DSCAN_TEST_GPU"))
if not ON_GPU:
    os.environ["CUDA_VISIBLE_DEVICES"] = ""


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """Compiled code and verdicts stay out of the user's folder."""
    os.environ["DSCAN_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session", autouse=True)
def no_waiting_for_the_disk():
    """Only a power cut could tell a synced file from another. The tests' commands still sync."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", os.fstat)
        yield


@pytest.fixture
def side_file(tmp_path):
    """Give a function that writes some lines to a file, and returns its path."""

    def write(*lines):
        (tmp_path / "side.txt").write_text("\n".join(lines) + "\n")
        return tmp_path / "side.txt"

    return write


@pytest.fixture(scope="session")
def data():
    """The folder of public genotype files."""
    if not DATA.is_dir():
        pytest.skip(f"no public genotype data at {DATA}; set DSCAN_TEST_DATA")
    return DATA


@pytest.fixture(scope="session")
def program():
    def find(name):
        return shutil.which(name) or pytest.skip(f"{name} is not installed")

    return find


@pytest.fixture
def block_size(monkeypatch):
    """Sets the variants in a block, which dscan otherwise chooses."""
    return lambda size: monkeypatch.setattr("dscan.machine.seams.block_size", size)


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Spare the garbage collector the modules and the tests, which live as long as the run."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    may_skip = item.get_closest_marker("gpu") or item.get_closest_marker("may_skip")
    if report.skipped and not may_skip and os.environ.get("DSCAN_TEST_NO_SKIPS"):
        report.outcome = "failed"
        report.longrepr = f"DSCAN_TEST_NO_SKIPS is set, but this test skipped: {report.longrepr[2]}"
    return report


@pytest.fixture(scope="session")
def long_study(tmp_path_factory):
    from tests.rig import LongStudy

    return LongStudy(tmp_path_factory.mktemp("long"))


@pytest.fixture
def rig(tmp_path):
    from tests.rig import Rig

    with Rig(tmp_path / "rig") as started:
        yield started


@pytest.fixture(scope="session")
def emulator(program):
    from tests.emulation.gpu import ROOT, Emulator

    program("g++")
    cache = ROOT / "build" / "emulation"
    cache.mkdir(parents=True, exist_ok=True)
    return Emulator(cache)


@pytest.fixture(scope="session")
def real_gpu():
    from dscan.kernels.cuda.device import Device

    if not ON_GPU:
        pytest.skip("needs a GPU; run `make test-gpu` or `make test-gpu-cluster`")
    return Device()
