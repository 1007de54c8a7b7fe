import threading
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import dscan
from dscan.engine import block_loader as task
from dscan.engine.cache import Cache
from dscan.machine.memory import Budget, Needs
from tests.studies import make_study


def test_the_least_recently_used_value_goes_first():
    cache, loads = Cache(250), []

    def get(key):
        return cache.fetch(key, lambda: loads.append(key) or np.zeros(100, np.uint8))

    for key in "abacab":
        get(key)
        assert cache.total_weight <= 250
    assert "".join(loads) == "abcb"


def test_threads_share_one_load_and_a_failed_load_is_tried_again():
    cache, loads, together = Cache(1000), [], threading.Barrier(4)
    with pytest.raises(ZeroDivisionError):
        cache.fetch("key", lambda: 1 / 0)

    def get(_):
        together.wait()
        return cache.fetch("key", lambda: loads.append(1) or np.zeros(10))

    with ThreadPoolExecutor(4) as pool:
        assert len({id(value) for value in pool.map(get, range(4))}) == len(loads) == 1


def test_a_cache_too_small_for_any_block_gives_the_same_rows_and_ends_empty(
    tmp_path, block_size, monkeypatch
):
    block_size(16)
    vcf = make_study(1).write_vcf(tmp_path / "in.vcf")
    monkeypatch.setattr(task, "caches", defaultdict(Cache))
    expected = dscan.ld(vcf, tmp_path / "roomy").to_arrow()
    assert [cache.total_weight for cache in task.caches.values()] == [0]
    monkeypatch.setattr(Needs, "fit", lambda *_: Budget(threads=2, height=1, cache=0, total=0))
    assert dscan.ld(vcf, tmp_path / "tight").to_arrow().equals(expected)
