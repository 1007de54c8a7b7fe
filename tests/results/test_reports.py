import gzip
import subprocess

import numpy as np
import pandas as pd
import pytest

import dscan
from dscan import InputError
from dscan.results.export import sorting
from tests.helpers import run, snapshot
from tests.made_results import epistasis_hit, ld_hit, make_result
from tests.studies import make_study


def read(path):
    return pd.read_csv(path, sep=r"\s+")


@pytest.fixture
def plink(program, tmp_path):
    """Give a function that runs PLINK 1.9 on the fileset `in`."""

    def report(words):
        command = [program("plink1.9"), "--bfile", "in", "--allow-no-sex", *words.split()]
        subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)

    return report


def test_an_ld_report_equals_plink_s(tmp_path, plink):
    bed = make_study(1, contigs=("1", "2")).write_bed(tmp_path / "in.bed")
    plink("--r2 inter-chr --ld-window-r2 0.05")
    dscan.ld(bed, tmp_path / "out", min_r2=0.05).export(tmp_path / "ours.ld.gz", format="plink")
    theirs = read(tmp_path / "plink.ld")
    assert len(theirs) > 30
    pd.testing.assert_frame_equal(read(tmp_path / "ours.ld.gz"), theirs, rtol=1e-5)


def test_dp_equals_plink_s_where_phase_is_certain(tmp_path, plink):
    study = make_study(2, missing=0)
    study.alleles[..., 1] = study.alleles[..., 0]
    study.write_bed(tmp_path / "in.bed")
    plink("--r2 inter-chr dprime --ld-window-r2 0.02")
    result = dscan.ld(study.write_vcf(tmp_path / "in.vcf"), tmp_path / "out", min_r2=0.02)
    assert result.to_pandas().dprime.min() < 0
    result.export(tmp_path / "ours.ld", format="plink")
    pd.testing.assert_frame_equal(
        read(tmp_path / "ours.ld"), read(tmp_path / "plink.ld"), rtol=1e-5
    )


def test_an_epistasis_report_has_plink_s_columns_and_pairs(tmp_path, plink):
    study = make_study(1, 20, 300, contigs=("1", "2"))
    bed = study.write_bed(tmp_path / "in.bed")
    plink("--fast-epistasis boost --epi1 1")
    result = dscan.epistasis(bed, tmp_path / "out", ld_width=0, max_p=1)
    result.export(tmp_path / "ours.epi.cc", format="plink")
    ours = read(tmp_path / "ours.epi.cc")
    theirs = read(tmp_path / "plink.epi.cc")
    assert ours.dtypes.to_dict() == theirs.dtypes.to_dict()
    assert list(ours) == list(theirs)
    assert len(theirs.merge(ours, on=["CHR1", "SNP1", "CHR2", "SNP2"])) == len(theirs) > 50
    expected = result.to_pandas()[["statistic", "df", "p"]]
    np.testing.assert_allclose(ours[["STAT", "DF", "P"]], expected, rtol=5e-6)


def test_awkward_names_and_numbers_keep_their_columns(tmp_path):
    hits = [
        epistasis_hit(("1", 1), ("1", 2), 400, id_a="my snp", id_b="", statistic=1234567.8),
        epistasis_hit(("1", 1), ("1", 3), 200.5, id_b="=" + "x" * 20, statistic=0.123456789),
    ]
    make_result(tmp_path / "out", hits).export(tmp_path / "hits", format="plink")
    assert [line.split() for line in (tmp_path / "hits").read_text().splitlines()[1:]] == [
        ["1", "my_snp", "1", ".", "1234570", "8", "0"],
        ["1", "v1", "1", "'=" + "x" * 20, "0.123457", "8", "3.16228e-201"],
    ]


PAIRS = [{"a": "1", "b": "1"}] * 4


@pytest.mark.parametrize(
    ("make", "format", "suffix", "column"),
    [
        (ld_hit, "plink", "ld", "SNP_B"),
        (ld_hit, "tsv", "tsv", "id_b"),
        (epistasis_hit, "plink", "epi.cc", "SNP2"),
    ],
)
def test_each_region_pair_gets_its_own_sorted_report(
    tmp_path, monkeypatch, make, format, suffix, column
):
    for name, value in [("RUN_ROWS", 20), ("PIECE_ROWS", 7), ("MERGED_RUNS", 2)]:
        monkeypatch.setattr(sorting, name, value)
    wanted = {0: range(10, 50), 1: range(0), 2: range(30, 70), 3: range(0)}
    hits = [make(("1", 1), ("1", b), 1 / b, region_pair=n) for n in wanted for b in wanted[n]]
    np.random.default_rng(0).shuffle(hits)
    result = make_result(tmp_path / "out", hits, region_pairs=PAIRS)
    result.export(tmp_path / "reports", format=format, per_pair=True)
    assert {path.name: list(read(path)[column]) for path in (tmp_path / "reports").iterdir()} == {
        f"pair-{n}.{suffix}": [f"v{b}" for b in wanted[n]] for n in wanted
    }


def test_overwriting_a_folder_replaces_only_reports(tmp_path):
    hit = ld_hit(("1", 1), ("1", 2), 0.5, region_pair=0)
    result = make_result(tmp_path / "out", [hit], region_pairs=PAIRS[:1])
    folder = tmp_path / "r.gz"
    folder.mkdir()
    for name in ("pair-0.ld.png", "pair-7.tsv"):
        (folder / name).write_text("earlier")
    before = snapshot(tmp_path)
    for target, message in [
        (folder, "--overwrite"),
        (folder / "pair-7.tsv", "not a folder"),
        (tmp_path / "out", "inside the result"),
    ]:
        with pytest.raises(InputError, match=message):
            result.export(target, per_pair=True)
    assert snapshot(tmp_path) == before
    done = run(
        "export", result.path, "-o", folder, "--per-pair", "--format", "plink", "--overwrite"
    )
    assert done.returncode == 0, done.stderr
    assert sorted(path.name for path in folder.iterdir()) == ["pair-0.ld.gz", "pair-0.ld.png"]
    lines = gzip.decompress((folder / "pair-0.ld.gz").read_bytes()).decode().splitlines()
    assert lines[1].split() == ["1", "1", "v1", "1", "2", "v2", "0.5", "1"]


def test_per_pair_needs_region_pairs(tmp_path):
    with pytest.raises(InputError, match="without --pairs"):
        make_result(tmp_path / "out", [ld_hit(("1", 1), ("1", 2), 1)]).export(
            tmp_path / "reports", per_pair=True
        )


def test_a_report_of_odds_ratios_has_plink_s_columns(tmp_path, plink):
    bed = make_study(1).write_bed(tmp_path / "in.bed")
    plink("--fast-epistasis no-ueki --epi1 0.1")
    hits = dscan.epistasis(bed, tmp_path / "out", test="odds-ratio", ld_width=0, max_p=0.1)
    hits.export(tmp_path / "ours.epi.cc", format="plink")
    assert list(read(tmp_path / "ours.epi.cc")) == list(read(tmp_path / "plink.epi.cc"))
