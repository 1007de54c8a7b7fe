"""Every way of counting gives the same rows: dense, sparse, and on each of a GPU's engines."""

import pytest

import dscan
from dscan.kernels import CpuKernel
from dscan.kernels.cuda.engines import engines_for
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

        def choose(screen, work, resources, cached, way=way, chosen=chosen):
            chosen.append(way)
            return *CpuKernel(counting=way).fit(work, resources.threads, resources.memory, 0), ()

        monkeypatch.setattr("dscan.machine.seams.choose_kernel", choose)
        tables.append(getattr(dscan, scan)(store, tmp_path / way.name, **options).to_arrow())
        assert chosen
    assert len(tables[0]) > 1000
    assert tables[0].equals(tables[1])


@pytest.mark.cuda
@pytest.mark.parametrize(
    ("file", "scan", "options", "screen"),
    [
        (SNPSTATS, "epistasis", {"top": 1000, "region": "10:1-12000000"}, "chi8_paper"),
        (CHR20, "ld", {"region": "20:1-300000"}, "r2_haplotype"),
    ],
)
def test_each_cuda_engine_gives_the_simd_kernels_rows_of_real_data(
    data, emulator, tmp_path, monkeypatch, file, scan, options, screen
):
    store = dscan.import_genotypes(data / file, tmp_path / "in.zarr")

    def rows_on(device):
        result = getattr(dscan, scan)(store, tmp_path / device, **options)
        assert [worker["device"] for worker in result.info()["workers"]] == [device]
        return result.to_arrow()

    tables = []
    for instruction_set in native.instruction_sets():
        monkeypatch.setenv("DSCAN_ISA", instruction_set)
        tables.append(rows_on(f"cpu ({instruction_set})"))
    for engine in engines_for(90, screen):
        cupy = emulator.use(monkeypatch, engine)
        tables.append(rows_on(f"Emulated GPU ({engine})"))
        assert cupy.engines == {engine}
    assert len(tables[0]) >= 1000
    assert all(table.equals(tables[0]) for table in tables)
