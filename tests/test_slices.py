"""What is worked out a slice at a time, on threads, is what all at once would give."""

import threading

import numpy as np
import pytest

import dscan
from dscan.machine.threads import by_slices, slicing_on
from tests.studies import make_study


def test_a_scan_planned_in_slices(tmp_path, monkeypatch):
    bed = make_study(2, 300, missing=0.05, contigs=("1", "2", "3")).write_bed(tmp_path / "in.bed")

    def scanned():
        result = dscan.epistasis(bed, max_p=0.01, ld_width=9, ld_width_kb=3, maf=0.1, threads=2)
        counts = [result.info()[name] for name in ("pairs_tested", "pairs_in_ld_width", "lambda")]
        return counts, result.to_pandas().to_csv(), result.variants().to_csv()

    whole = scanned()
    monkeypatch.setattr("dscan.machine.threads._SLICE_LENGTH", 7)
    assert scanned() == whole


@pytest.mark.parametrize("threads", [1, 2])
def test_slices_keep_to_the_threads_that_were_given(monkeypatch, threads):
    monkeypatch.setattr("dscan.machine.threads._SLICE_LENGTH", 2)
    with slicing_on(threads):
        (workers,) = by_slices(lambda part: [np.full(2, threading.get_ident())], 1000)
    assert len(set(workers[2:])) <= threads
    assert (workers[-1] == threading.get_ident()) == (threads == 1)
