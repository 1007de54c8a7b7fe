"""Passes whose states come in order, are saved in private, or decide what a later pass does."""

import numpy as np
import pytest

import dscan
from dscan.arrays import pack
from dscan.cluster.connect import ClusterSetup
from dscan.engine import PairFold, Pass
from dscan.fs import folder_at
from dscan.jobs import JobPlan, PairAnalysis
from dscan.jobs.driver import run_jobs
from dscan.jobs.request import Request
from dscan.kernels import GenotypePacking, Screen
from dscan.options import ClusterOptions, ScanOptions
from dscan.study import make_rules

TILES = 21


class CountPairs(PairFold):
    def screen(self, packing):
        return Screen("r2_genotype", 0.0)

    def run(self, task):
        return {"pairs": np.array([sum(len(pairs.counts) for pairs in task)])}


class TileRecorder:
    """A reducer that lists the tiles as they come, and can be interrupted halfway through one."""

    def __init__(self, fails_at=None):
        self.tiles, self.pairs, self.new_tiles, self._fails_at = [], 0, 0, fails_at

    def add(self, tiles, sent):
        self.tiles += [n for run in tiles.numbers.to_list() for n in range(*run)]
        if len(self.tiles) == self._fails_at:
            raise KeyboardInterrupt
        self.pairs += int(sent["pairs"][0])
        self.new_tiles += len(tiles)

    def state(self):
        return {"tiles": np.array(self.tiles), "pairs": np.array(self.pairs)}

    def restore(self, state):
        self.tiles, self.pairs = state["tiles"].tolist(), int(state["pairs"])
        return True


@pytest.fixture
def run(tmp_path, monkeypatch, block_size):
    """Run a job of one ordered pass, whose `run` step is the given function."""
    block_size(10)
    monkeypatch.setattr("dscan.machine.seams.task_tiles", 1)
    monkeypatch.setattr("dscan.machine.seams.commit_seconds", 0)
    genotypes = np.random.default_rng(0).integers(0, 3, (60, 40))
    store = dscan.from_array(genotypes, tmp_path / "store")

    def run_with(step):
        class Ordered(PairAnalysis):
            name = "ordered"

            def plan(self):
                packing = GenotypePacking((pack(self.study.samples),))
                spec = self.pairs(self.select(), make_rules(self.study, self.options), packing)
                return JobPlan([Pass("pairs", spec, CountPairs(), most_tiles_out=2, in_order=True)])

            def run(self, execution):
                value = step(self.context, execution)
                execution.draft(self.context.files[0]).write_text(str(value))
                return {}

        output = tmp_path / "out.txt"
        paths = (folder_at(store.path),)
        request = Request(analysis=Ordered, paths=paths, output=output, options=ScanOptions())
        run_jobs([request], ClusterSetup(None, ClusterOptions(threads=2)), lambda _: None)
        return output.read_text()

    return run_with


def committed(reducer):
    return lambda _, execution: execution.run(execution.passes[0], reducer)["pairs"]


def checkpointed(reducer, digest="inputs"):
    return lambda context, execution: context.compute(execution.passes[0], reducer, digest)["pairs"]


@pytest.mark.parametrize("saving", [committed, checkpointed])
def test_an_ordered_pass_continues_from_its_last_whole_state(run, saving, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        run(saving(TileRecorder(fails_at=15)))
    later = TileRecorder()
    assert run(saving(later)) == str(60 * 59 // 2)
    assert later.tiles == list(range(TILES))
    assert TILES - 14 <= later.new_tiles < TILES
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out.txt", "store"]


@pytest.mark.parametrize("change", ["damage", "digest"])
def test_a_checkpoint_that_is_damaged_or_of_other_inputs_is_not_used(run, change, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        run(checkpointed(TileRecorder(fails_at=15)))
    (checkpoint,) = tmp_path.rglob("checkpoint-*")
    assert checkpoint.parent.stat().st_mode & 0o077 == 0
    if change == "damage":
        content = bytearray(checkpoint.read_bytes())
        content[200] ^= 1
        checkpoint.write_bytes(content)
    later = TileRecorder()
    assert run(checkpointed(later, "inputs" if change == "damage" else "others")) == "1770"
    assert later.new_tiles == TILES


def test_a_step_is_computed_once_and_a_later_pass_may_depend_on_it(run):
    computed = []

    def with_step(reducer):
        def step(context, execution):
            factor = execution.step("factor", lambda: computed.append(1) or 3)
            return factor * committed(reducer)(context, execution)

        return step

    with pytest.raises(KeyboardInterrupt):
        run(with_step(TileRecorder(fails_at=15)))
    assert run(with_step(TileRecorder())) == str(3 * 1770)
    assert computed == [1]
