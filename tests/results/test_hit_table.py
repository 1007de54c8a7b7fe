import gzip
import json

import dask.dataframe as dd
import duckdb
import pandas as pd
import pyarrow.parquet as pq
import pytest

import dscan
from dscan import DscanError, InputError
from dscan.results.export import sorting
from tests.studies import make_study

VARIANT = ["index", "chrom", "pos", "id", "ref", "alt"]
BOTH = [f"{name}_{side}" for side in "ab" for name in VARIANT]


def read_by_all(path):
    """Return the pairs and the columns that each of four programs reads from a result."""
    frames = [
        pd.read_parquet(path),
        pq.read_table(path).to_pandas(),
        dd.read_parquet(path).compute(scheduler="sync"),
        duckdb.read_parquet(f"{path}/**/*.parquet").df(),
    ]
    return [(sorted(zip(f.index_a, f.index_b, strict=True)), list(f.columns)) for f in frames]


@pytest.fixture
def bed(tmp_path):
    return make_study(1, 100).write_bed(tmp_path / "in.bed")


@pytest.fixture
def many_parts(monkeypatch, block_size):
    """Make some tasks write files, and others return their rows."""
    block_size(16)
    monkeypatch.setattr("dscan.results.parts.ROW_GROUP", 200)


@pytest.mark.parametrize("max_p", [1, 0.3, 1e-30])
def test_pandas_pyarrow_dask_and_duckdb_read_the_same_rows(tmp_path, bed, many_parts, max_p):
    result = dscan.epistasis(bed, tmp_path / "out", ld_width=0, max_p=max_p)
    hits = result.to_pandas()
    figures = "statistic df p neglog10_p n_case n_control p_single_a p_single_b"
    figures += " counts_case counts_control freq_a freq_b p_interaction"
    expected = (sorted(zip(hits.index_a, hits.index_b, strict=True)), BOTH + figures.split())
    assert read_by_all(result.path) == [expected] * 4
    assert len(hits) == len(result.to_dask().compute(scheduler="sync")) == result.info()["hits"]
    parts = list((tmp_path / "out").glob("*.parquet"))
    assert (len(parts) > 1, len(hits) > 0) == (max_p == 1, max_p > 1e-30)
    assert not [
        p for p in (tmp_path / "out/_dscan").rglob("*") if p.suffix in (".parquet", ".parq", ".pq")
    ]


def test_the_order_is_fixed_and_the_summary_has_the_best(tmp_path, bed, many_parts):
    result = dscan.epistasis(bed, tmp_path / "epistasis", ld_width=0, max_p=1)
    assert result.to_pandas().statistic.is_monotonic_decreasing
    best = result.to_arrow().slice(0, 5).to_pylist()
    assert result.info()["best"] == best
    hits = dscan.ld(bed, tmp_path / "ld", min_r2=0).to_pandas()
    assert hits.set_index(["index_a", "index_b"]).index.is_monotonic_increasing
    assert list(hits.columns) == [*BOTH, "n", "freq_a", "freq_b", "r", "r2", "method"]


@pytest.mark.parametrize("scan", ["epistasis", "ld"])
def test_export_sorts_on_disk_and_loses_no_digit(tmp_path, bed, many_parts, monkeypatch, scan):
    options = {"ld_width": 0, "max_p": 1} if scan == "epistasis" else {"min_r2": 0}
    result = getattr(dscan, scan)(bed, tmp_path / "out", **options)
    result.export(tmp_path / "in_memory.tsv")
    for name, value in [("RUN_ROWS", 100), ("PIECE_ROWS", 37), ("MERGED_RUNS", 3)]:
        monkeypatch.setattr(sorting, name, value)
    result.export(tmp_path / "on_disk.tsv.gz")
    text = (tmp_path / "in_memory.tsv").read_bytes()
    assert gzip.decompress((tmp_path / "on_disk.tsv.gz").read_bytes()) == text
    expected = result.to_pandas()
    for column in expected.filter(like="counts_"):
        expected[column] = [",".join(map(str, cells)) for cells in expected[column]]
    # Python parses every digit, which the reader of pandas 2 does not.
    found = pd.read_csv(tmp_path / "in_memory.tsv", sep="\t", dtype=object)
    found = found.astype(dict(expected.dtypes))
    pd.testing.assert_frame_equal(found, expected, check_exact=True)
    assert not list(tmp_path.glob(".*"))


def test_export_keeps_files_unless_told_and_writes_a_header_for_no_hits(tmp_path, bed):
    result = dscan.epistasis(bed, tmp_path / "out", ld_width=0)
    (tmp_path / "hits.tsv").write_text("mine")
    with pytest.raises(InputError, match="--overwrite"):
        result.export(tmp_path / "hits.tsv")
    with pytest.raises(InputError, match="inside the result"):
        result.export(tmp_path / "out" / "hits.tsv")
    result.export(tmp_path / "hits.tsv", overwrite=True)
    assert (tmp_path / "hits.tsv").read_text() == "\t".join(result.to_arrow().schema.names) + "\n"


def test_users_text_stays_text_in_spreadsheets_pages_and_terminals(tmp_path):
    study = make_study(1, 4, missing=0, contigs=("<b>1",))
    study.alleles[:] = study.status[:, None]
    vcf = study.write_vcf(tmp_path / "in.vcf")
    text = vcf.read_text()
    for v, name in enumerate(["=1+1", '<script>"x"', "\x1b[2J", "-"]):
        text = text.replace(f"\tv{v}\t", f"\t{name}\t")
    vcf.write_text(text)
    store = dscan.import_genotypes(vcf, tmp_path / "store")
    result = dscan.ld(store, tmp_path / "out")
    result.export(tmp_path / "hits.tsv")
    hits = pd.read_csv(tmp_path / "hits.tsv", sep="\t")
    assert {*hits.id_a, *hits.id_b} == {"'=1+1", '<script>"x"', "\x1b[2J", "-"}
    assert result.to_pandas().id_a[0] == "=1+1"
    assert "&lt;script&gt;" in result._repr_html_()
    assert "<b>" not in result._repr_html_() + store._repr_html_()
    assert "\\x1b[2J" in str(result)


def test_a_table_that_cannot_fit_is_refused_in_favour_of_dask(tmp_path, bed, monkeypatch):
    result = dscan.ld(bed, tmp_path / "out", min_r2=0)
    monkeypatch.setattr("dscan.results.result.available_memory", lambda: 100_000)
    with pytest.raises(DscanError, match="to_dask"):
        result.to_pandas()


def test_a_lost_part_or_a_later_format_is_an_error(tmp_path, bed):
    result = dscan.ld(bed, tmp_path / "out")
    next((tmp_path / "out").glob("*.parquet")).unlink()
    with pytest.raises(InputError, match="is missing"):
        result.to_arrow()
    manifest = tmp_path / "out/_dscan/manifest.json"
    manifest.write_text(json.dumps({"format_version": 99}))
    with pytest.raises(InputError, match="newer dscan"):
        dscan.open_result(tmp_path / "out")


def test_a_result_that_was_replaced_says_so_and_none_goes_inside_another(tmp_path, bed):
    old = dscan.ld(bed, tmp_path / "out")
    dscan.ld(bed, tmp_path / "out", min_r2=0.5, overwrite=True)
    with pytest.raises(DscanError, match="replaced after it was opened"):
        old.to_pandas()
    with pytest.raises(InputError, match="inside the result"):
        dscan.ld(bed, tmp_path / "out" / "more")
