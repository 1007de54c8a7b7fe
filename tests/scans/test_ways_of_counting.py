"""Sparse counting, which skips what the bounds rule out, gives the rows of dense counting."""

import pytest

import dscan
from dscan.kernels import CpuKernel
from dscan.native import native

CHR20, SNPSTATS = "1kg_chr20_25k/chr20.1KG.25K.vcf.gz", "snpstats/for_exercise.bed"


@pytest.mark.parametrize(
    ("file", "scan", "options"),
    [
        (CHR20, "ld", {"min_r2": 0.8, "region": "20:1-1200000"}),
        (CHR20, "ld", {"min_r2": 1, "method": "genotype", "region": "20:1-700000"}),
        (CHR20, "ld", {"min_r2": 0.2, "method": "ml", "region": "20:1-500000"}),
        (SNPSTATS, "ld", {"min_r2": 0.5, "region": "10:1-30000000"}),
        (SNPSTATS, "epistasis", {"max_p": 1e-3, "region": "10:1-20000000"}),
    ],
)
def test_rows_of_real_data_are_identical(data, tmp_path, monkeypatch, file, scan, options):
    store, tables = dscan.import_genotypes(data / file, tmp_path / "in.zarr"), []
    for way in (native.Counting.DENSE, native.Counting.SPARSE):
        chosen = []

        def choose(*_, way=way, chosen=chosen):
            chosen.append(way)
            return CpuKernel(counting=way), []

        monkeypatch.setattr("dscan.scans.task.choose_kernel", choose)
        tables.append(getattr(dscan, scan)(store, tmp_path / way.name, **options).to_arrow())
        assert chosen
    assert len(tables[0]) > 1000
    assert tables[0].equals(tables[1])
