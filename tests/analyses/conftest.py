import sys

import pytest

from dscan.machine.gpus import Gpu
from tests.emulation.gpu import GPU


@pytest.fixture
def card(emulator, monkeypatch, tmp_path):
    """Return a function that gives this process an emulated card, and returns its CuPy and log."""
    from dscan.kernels.array_modules import _open_card

    def install(**settings):
        log = tmp_path / "card.log"
        cupy = emulator.cupy(log=str(log), **settings)
        monkeypatch.setitem(sys.modules, "cupy", cupy)
        monkeypatch.setattr("dscan.jobs.context.find_gpus", lambda: [GPU])
        monkeypatch.setattr("dscan.cluster.connect.choose_gpus", lambda _: [GPU])
        monkeypatch.setattr(Gpu, "is_in_reach", True)
        for module in ("connect", "slot"):
            monkeypatch.setattr(f"dscan.cluster.{module}.start_kernels", lambda _: None)
        return cupy, log

    yield install
    _open_card.cache_clear()
