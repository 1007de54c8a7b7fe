"""Emulated GPUs, for this process and for others."""

import importlib.util
import json
import os
import subprocess
import sys
from pathlib import Path
from unittest import mock

from dscan.kernels.cuda.device import Device

SITE = Path(__file__).with_name("site")
ROOT = Path(__file__).parents[2]


class Emulator:
    def __init__(self, cache):
        self._cache = cache

    def environment(self, **settings):
        """In which a new process finds an NVIDIA driver, and the stand-in for CuPy."""
        driver = self._cache / "driver" / "libcuda.so.1"
        if not driver.exists():
            driver.parent.mkdir(exist_ok=True)
            draft = driver.with_name(str(os.getpid()))
            subprocess.run(["g++", "-shared", "-xc++", os.devnull, "-o", draft], check=True)
            draft.replace(driver)
        return {
            "EMULATED": json.dumps({"cache": str(self._cache), **settings}),
            "PYTHONPATH": str(SITE),
            "LD_LIBRARY_PATH": str(driver.parent),
            "CUDA_VISIBLE_DEVICES": ",".join(map(str, range(settings.get("gpus", 1)))),
        }

    def cupy(self, **settings):
        specification = importlib.util.spec_from_file_location("cupy", SITE / "cupy.py")
        module = importlib.util.module_from_spec(specification)
        with mock.patch.dict(
            os.environ, EMULATED=json.dumps({"cache": str(self._cache)} | settings)
        ):
            specification.loader.exec_module(module)
        return module

    def device(self, **settings):
        """The real host code's device, and the stand-in that it talks to."""
        cupy = self.cupy(**settings)
        real = sys.modules.get("cupy")
        sys.modules["cupy"] = cupy
        try:
            return Device(), cupy
        finally:
            sys.modules.pop("cupy")
            if real:
                sys.modules["cupy"] = real
