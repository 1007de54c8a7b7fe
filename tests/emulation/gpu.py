"""Emulated GPUs, for this process and for others."""

import hashlib
import importlib.util
import json
import os
import subprocess
import sys
from pathlib import Path
from unittest import mock

from dscan.kernels.cuda.device import Device
from dscan.machine.gpus import Gpu
from tests.emulation import faults

SITE = Path(__file__).with_name("site")
ROOT = Path(__file__).parents[2]

MACHINE = {"driver": "580.1", "gpus": 1, "sm": 90, "memory": 10**9, "instances": 0, "differ": 0}
MACHINE |= {"lost": 99, "affinity": 1}
"""In the order in which driver/nvml.cpp reads them. site/cupy.py has further settings."""

GPU = Gpu(0, "Emulated GPU", 90, 10**9, "GPU-00000000-0000", "0000:A0:00.0", "580.1")
"""The first card of that machine, for a test whose own process has no NVML."""


class Emulator:
    def __init__(self, cache):
        self._cache = cache

    def _settings(self, settings):
        # In another process, this error could pass for the failure that a test expects.
        if unknown := set(settings.get("faults", ())) - faults.NAMES:
            raise ValueError(f"the emulation has no such faults: {sorted(unknown)}")
        return json.dumps({"cache": str(self._cache)} | MACHINE | settings)

    def _driver(self):
        """Build stand-ins for NVIDIA's driver libraries, and return their folder."""
        source = Path(__file__).with_name("driver") / "nvml.cpp"
        folder = self._cache / f"driver-{hashlib.sha256(source.read_bytes()).hexdigest()[:12]}"
        folder.mkdir(exist_ok=True)
        for name, code in (("libcuda.so.1", os.devnull), ("libnvidia-ml.so.1", source)):
            if not (folder / name).exists():
                draft = folder / str(os.getpid())
                subprocess.run(["g++", "-shared", "-fPIC", "-xc++", code, "-o", draft], check=True)
                draft.replace(folder / name)
        return folder

    def environment(self, **settings):
        """Return an environment with an NVIDIA driver, and the stand-in for CuPy."""
        machine = {name: settings.get(name, usual) for name, usual in MACHINE.items()}
        return {
            "EMULATED": self._settings(settings),
            "EMULATED_NVML": " ".join(map(str, machine.values())),
            "PYTHONPATH": str(SITE),
            "LD_LIBRARY_PATH": str(self._driver()),
            "CUDA_VISIBLE_DEVICES": ",".join(map(str, range(machine["gpus"]))),
        }

    def cupy(self, **settings):
        """Load a fresh copy of the stand-in for CuPy, with these settings."""
        specification = importlib.util.spec_from_file_location("cupy", SITE / "cupy.py")
        module = importlib.util.module_from_spec(specification)
        with mock.patch.dict(os.environ, EMULATED=self._settings(settings)):
            specification.loader.exec_module(module)
        return module

    def device(self, **settings):
        """Return dscan's own Device, and the stand-in for CuPy that it talks to."""
        cupy = self.cupy(**settings)
        real = sys.modules.get("cupy")
        sys.modules["cupy"] = cupy
        try:
            return Device(), cupy
        finally:
            sys.modules.pop("cupy")
            if real:
                sys.modules["cupy"] = real

    def use(self, monkeypatch, engine, **settings):
        """Have the scans of this process run on `engine`, unchecked. Returns the stand-in.

        A pass that keeps every pair runs on the cores, as it would beside a real card.
        """
        from dscan.kernels import CpuKernel
        from dscan.kernels.choice import Choice
        from dscan.kernels.cuda.kernel import CudaKernel

        device, cupy = self.device(**settings)
        on_card = CudaKernel(device, engine)

        def choose(screens, work, resources, cached):
            kernel = on_card if screens else CpuKernel()
            fitted = kernel.fit(work, resources.threads, resources.memory, cached(kernel.device))
            return Choice(*fitted, ())

        monkeypatch.setattr("dscan.machine.seams.choose_kernel", choose)
        return cupy
