import pandas as pd
import pytest

import dscan
from tests.helpers import run
from tests.studies import make_study


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ld")
    bed = make_study(1, 60, contigs=("1", "2")).write_bed(folder / "in.bed")
    return dscan.ld(bed, folder / "out", min_r2=0)


@pytest.mark.parametrize(
    ("given", "query"),
    [
        ({"min_r2": 0.1}, "r2 >= 0.1"),
        ({"region": "chr2"}, "chrom_a == '2' or chrom_b == '2'"),
        (
            {"region": "2", "region_b": "1:1-9000"},
            "chrom_a == '1' & pos_a <= 9000 & chrom_b == '2'",
        ),
        ({"variant": ["v3", "v40"]}, "id_a in ('v3', 'v40') or id_b in ('v3', 'v40')"),
    ],
)
def test_filters_choose_what_pandas_does(result, tmp_path, given, query):
    expected = result.to_pandas().query(query)
    narrower = result.filter(**given)
    assert 0 < len(expected) < result.info()["hits"]
    pd.testing.assert_frame_equal(narrower.to_pandas(), expected.reset_index(drop=True))
    assert sorted(narrower.to_dask().r2.compute()) == sorted(expected.r2)
    narrower.export(tmp_path / "some.tsv")
    assert pd.read_csv(tmp_path / "some.tsv", sep="\t").id_b.tolist() == expected.id_b.tolist()


def test_filters_add_up_also_in_the_command(result, tmp_path):
    both = result.filter(variant="v3").filter(min_r2=0.01).to_pandas()
    run("export", result.path, "-o", tmp_path / "out.tsv", "--variant", "v3", "--min-r2", "0.01")
    assert pd.read_csv(tmp_path / "out.tsv", sep="\t").id_b.tolist() == both.id_b.tolist()
    assert 0 < len(both) < 59


def test_an_export_says_if_its_filter_leaves_no_row(result, tmp_path, caplog):
    result.export(tmp_path / "some.tsv", variant="v3")
    assert "No row" not in caplog.text
    result.export(tmp_path / "none.tsv", variant="v3x")
    assert "No row is of a pair with v3x" in caplog.text
