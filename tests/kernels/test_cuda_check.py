"""The check of the engines: under load, and when one of them fails outright."""

import math
import sys
from pathlib import Path

import pytest

from dscan.kernels import CpuKernel, trial
from dscan.kernels.cuda import cards, checking, full_card
from dscan.kernels.cuda.engines import ENGINES, Form
from dscan.kernels.cuda.launch import CAPACITY
from dscan.kernels.cuda.program import source_digest
from dscan.messages.errors import DscanError
from tests.emulation.faults import FAILURES
from tests.emulation.gpu import GPU
from tests.kernels.test_cuda import verdict_on

H100_MULTIPROCESSORS = 132
SCREEN = "chi8_paper"


class Recorder(CpuKernel):
    """A kernel that notes the shape and the candidates of each scan's first tile."""

    def __init__(self):
        super().__init__()
        self.scans = []

    def scan(self, tiles, screen):
        found = list(super().scan(tiles, screen))
        first = tiles[0]
        count = sum(len(batch.a) for tile, batch in found if tile is first)
        self.scans.append((first.a.variants, first.b.variants, count))
        return iter(found)


@pytest.mark.parametrize(
    ("name", "screen"), [("wgmma", SCREEN), ("tensor", "r2_haplotype"), ("popc", "r2_ml")]
)
def test_the_checked_tile_fills_an_h100_in_one_launch(name, screen, monkeypatch):
    # Few samples, since the CPU stands in for the card.
    monkeypatch.setattr(trial, "SIZES", (100, 156))
    monkeypatch.setattr(trial, "VARIANTS", 256)
    monkeypatch.setattr(trial, "SECONDS", 0)
    monkeypatch.setattr(full_card, "_distinct_blocks", full_card._distinct_blocks.__wrapped__)
    engine = ENGINES[name]._replace(narrow=None)
    kernel = Recorder()
    assert full_card.check_under_load(kernel, engine, screen, H100_MULTIPROCESSORS) > 0
    for missing, (height, width, candidates) in zip((False, True), kernel.scans, strict=False):
        patch = engine.launch(Form(screen, missing), 2)
        thread_blocks = math.ceil(height / patch.a) * math.ceil(width / patch.b)
        assert thread_blocks >= 2 * H100_MULTIPROCESSORS
        assert 10 * thread_blocks < candidates < CAPACITY


@pytest.mark.parametrize(
    ("engine", "screen", "fault"),
    [
        ("popc", "r2_haplotype", "race_on_a_full_card"),
        ("tensor", "r2_haplotype", "repeat_on_a_full_card"),
        ("popc", "r2_haplotype", "loss_in_a_long_run"),
        pytest.param("wgmma", SCREEN, "race_on_a_full_card", marks=pytest.mark.cuda),
    ],
)
def test_a_fault_that_shows_only_under_load_fails_the_check(emulator, engine, screen, fault):
    verdict = verdict_on(emulator, engine, screen, faults=[fault], multiprocessors=16)
    assert verdict.fault.startswith("on a full card, ")
    assert verdict.is_settled


@pytest.mark.parametrize("changed", ["check.py", "full_card.py", "trial.py"])
def test_verdicts_do_not_outlast_a_change_of_the_check(changed, monkeypatch):
    before = source_digest()
    read = Path.read_bytes
    monkeypatch.setattr(
        Path, "read_bytes", lambda path: read(path) + (b"#" if path.name == changed else b"")
    )
    assert source_digest.__wrapped__() != before


@pytest.fixture
def card_with(emulator, monkeypatch, tmp_path):
    """Give this process an emulated card, whose checks run in processes of their own."""

    def install(**settings):
        for name, value in emulator.environment(**settings).items():
            monkeypatch.setenv(name, value)
        monkeypatch.setenv("DSCAN_CACHE_DIR", str(tmp_path))
        monkeypatch.setitem(sys.modules, "cupy", emulator.cupy(**settings))
        monkeypatch.setattr(cards, "_open", {})
        return sys.modules["cupy"]

    return install


def limit_time_once(monkeypatch, engine, is_compiling):
    """Shorten only the wait that will time out, so that a slow machine fails no sound engine."""
    follow = checking._follow

    def following(events, wanted, ending):
        name = "STARTING_SECONDS" if is_compiling else "RUNNING_SECONDS"
        verdicts = follow(events, wanted, ending)
        for waited_for, _ in wanted:
            with monkeypatch.context() as patch:
                if waited_for == engine:
                    patch.setattr(checking, name, 1)
                verdict = next(verdicts, None)
            if verdict is None:
                return
            yield verdict

    monkeypatch.setattr(checking, "_follow", following)


def cases():
    """Yield every engine with every failure. One is quick enough for the main suite."""
    for engine in ENGINES:
        for failure in FAILURES:
            is_main = (engine, failure) == ("wgmma", "invalid_value")
            yield pytest.param(engine, failure, marks=() if is_main else pytest.mark.cuda)


@pytest.mark.parametrize(("engine", "failure"), list(cases()))
def test_one_engines_failure_leaves_the_others_in_use(card_with, monkeypatch, engine, failure):
    card_with(failures={engine: failure}, compares=False)
    if failure.endswith("hang"):
        limit_time_once(monkeypatch, engine, is_compiling=failure == "compiler_hang")
    kernel, warnings = cards.best_kernel(GPU, [SCREEN])
    (warning,) = warnings
    assert warning.startswith(f"The {engine} kernel FAILED its check")
    assert engine not in kernel.device
    verdicts = {name: cards._card(GPU).verdicts.get(name, SCREEN) for name in ENGINES}
    assert all(verdicts[other].speed > 0 for other in ENGINES if other != engine)
    # What may be the machine's doing is tried again by the next run.
    may_pass = ("compiler_crash", "compiler_hang", "out_of_memory", "killed", "silent_exit")
    assert (verdicts[engine] is None) == (failure in may_pass)


@pytest.mark.cuda
@pytest.mark.parametrize("failure", ["compile_error", "invalid_value", "sticky_unknown"])
def test_a_failure_on_a_card_in_exclusive_mode_is_kept_to_its_engine(card_with, tmp_path, failure):
    settings = {"failures": {"tensor": failure}, "exclusive": str(tmp_path / "only-context")}
    cupy = card_with(**settings)
    cards._card(GPU).device.free_memory()
    if failure.startswith("sticky"):
        # The only context is spoilt until this process ends, so the card serves the next run.
        with pytest.raises(DscanError, match="No kernel passes"):
            cards.best_kernel(GPU, ["r2_haplotype"])
        cupy.end_process()
        card_with(**settings)
    kernel, (warning,) = cards.best_kernel(GPU, ["r2_haplotype"])
    assert kernel.device == "Emulated GPU (popc)"
    assert warning.startswith("The tensor kernel FAILED its check")
