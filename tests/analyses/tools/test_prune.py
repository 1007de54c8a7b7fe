"""prune against PLINK 2's lists."""

import numpy as np
import pandas as pd
import pytest

import dscan
from tests.studies import make_study


@pytest.mark.parametrize("size", [256, None])
def test_prune_keeps_what_plink_2_keeps(data, tmp_path, block_size, size):
    block_size(size)
    dscan.prune(data / "snpstats/for_exercise", tmp_path / "out")
    kept, dropped = ((tmp_path / f"out.prune.{end}").read_text() for end in ("in", "out"))
    assert kept == (data / "snpstats/for_exercise.prune.in").read_text()
    assert len({*kept.split(), *dropped.split()}) == 28_501
    table = dscan.prune(data / "1kg_chr20_25k/chr20.1KG.25K.vcf.gz").to_pandas()
    theirs = (data / "1kg_chr20_25k/chr20.prune.in").read_text().split()
    assert table.pos[table.kept].tolist() == [int(name.split(":")[1]) for name in theirs]


@pytest.mark.parametrize("window", [{"window_kb": 3}, {"window_variants": 7}])
@pytest.mark.parametrize("seed", range(3))
def test_no_two_kept_variants_of_a_window_are_in_ld(tmp_path, seed, window):
    study = make_study(seed, 150, 80, contigs=("1", "2"))
    bed = study.write_bed(tmp_path / "in.bed")
    g = study.genotypes
    table = dscan.prune(bed, max_r2=0.3, **window).to_pandas()
    r2 = pd.DataFrame(np.where(g < 0, np.nan, g).T).corr().to_numpy() ** 2
    coordinate, reach = (
        (table.pos.to_numpy(), 3000) if "window_kb" in window else (np.arange(150), 7)
    )
    contig = np.array(study.contig)
    kept = table.kept.to_numpy()
    is_near = (contig[:, None] == contig) & (abs(coordinate[:, None] - coordinate) <= reach)
    linked = (r2 > 0.3 + 1e-9) & is_near & ~np.eye(150, dtype=bool)
    assert not linked[kept][:, kept].any()
    assert kept[~linked.any(axis=1) & (np.diag(r2) > 0)].all()
