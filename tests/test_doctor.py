"""`dscan doctor` on a machine that has NumPy, dscan and the GPU's packages, and nothing else."""

import os
import re
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from dscan.kernels.contract import SCREEN_SHAPES


@pytest.fixture(scope="module")
def bare_doctor(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bare")
    venv.create(folder, symlinks=True)
    (site,) = folder.glob("lib/python*/site-packages")
    for pattern in ("numpy*", "*dscan*", "pynvml.py"):
        for path in Path(sysconfig.get_path("purelib")).glob(pattern):
            (site / path.name).symlink_to(path)
    # The speeds do not matter here, and take seconds to measure.
    quick = "from dscan.kernels import trial; trial.VARIANTS, trial.SECONDS = 32, 0"
    (site / "sitecustomize.py").write_text(quick)

    def doctor(env):
        command = [folder / "bin" / Path(sys.executable).name, "-m", "dscan", "doctor"]
        return subprocess.run(
            command, env=os.environ | env, cwd=folder, capture_output=True, text=True
        )

    return doctor


def test_it_measures_the_cpu_and_names_the_missing_packages(bare_doctor):
    done = bare_doctor({})
    assert done.returncode == 0, done.stderr
    missing = re.search(r"Missing +(.*)\. Scans need them", done.stdout)[1].split(", ")
    assert {"click", "dask", "distributed", "psutil", "scipy", "zarr"} <= set(missing)
    assert "numpy" not in missing
    assert done.stdout.count("pairs x samples a second on a core") == len(SCREEN_SHAPES)


@pytest.mark.cuda
def test_it_checks_a_card(bare_doctor, emulator):
    done = bare_doctor(emulator.environment(sm=75, compares=False))
    assert done.returncode == 0, done.stdout + done.stderr
    assert re.findall(r"(\w+), popc +matches the CPU", done.stdout) == list(SCREEN_SHAPES)
