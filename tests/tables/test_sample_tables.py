"""Transposed tables, values of -9, and a study's samples deep in a biobank's table."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import dscan
from dscan import InputError
from dscan.options import CovariateOptions
from dscan.tables import lists, phenotypes
from dscan.tables.covariates import read_covariates
from dscan.tables.in_memory import with_frames
from dscan.tables.samples import Samples

TRANSPOSED = Path(__file__).parents[1] / "inputs/files/transposed-covariates"
NAMES = [f"s{number}" for number in range(40)]
EVERY_PAIR = {"max_p": 1, "ld_width": 0, "transform": "none"}


def covariates(source, names=NAMES, **options):
    """Read covariates from a file or from a table in memory."""
    options = CovariateOptions(**with_frames({"covar": source, **options}))
    return read_covariates(options.covar, Samples(names), np.ones(len(names), bool), options)


def phenotype(source, names=NAMES, **options):
    """Read a phenotype from a file or from a table in memory."""
    return phenotypes.from_file(with_frames({"pheno": source})["pheno"], Samples(names), **options)


def test_transposed_covariates_are_refused_and_give_the_known_effect_once_turned(tmp_path):
    calls = shutil.copy(TRANSPOSED / "calls.vcf", tmp_path)
    options = {"pheno": TRANSPOSED / "trait.tsv", **EVERY_PAIR}
    with pytest.raises(InputError, match=r"samples in its header.*Transpose"):
        dscan.epistasis(calls, covar=TRANSPOSED / "covariates.txt", **options)
    turned = pd.read_csv(TRANSPOSED / "covariates.txt", sep="\t", index_col=0).T
    hits = dscan.epistasis(calls, covar=turned, **options).to_pandas()
    assert hits.set_index(["id_a", "id_b"]).beta["v1", "v2"] == pytest.approx(0.451035, abs=1e-6)


@pytest.mark.parametrize("names", [NAMES, [str(number) for number in range(1, 41)]])
@pytest.mark.parametrize("corner", ["ID", "IID", "", None])
@pytest.mark.parametrize("separator", "\t, ")
def test_every_transposed_table_is_refused(file, names, corner, separator):
    others = [f"other{number}" for number in range(100)]
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.integers(1, 3, (3, 140)), ["a", "b", "c"], others + names)
    path = file(table.to_csv(sep=separator, index_label=False if corner is None else corner))
    for read in (
        covariates,
        phenotype,
        lambda path, names: lists.all_groups(path, "a", "", Samples(names)),
        lambda path, names: lists.named_groups(path, "1", None, Samples(names)),
    ):
        with pytest.raises(InputError, match="samples in its header"):
            read(path, names)
    with pytest.raises(InputError, match="samples in its header"):
        covariates(table, names)


def test_covariates_of_one_sample_are_refused(file):
    with pytest.raises(InputError, match="names only one of the samples"):
        covariates(file("ID s1 s2 x\nPC1 0.1 0.2 0.3\n"))


def test_minus_nine_is_a_value_under_none_and_in_numbers_from_python(file):
    values = np.arange(-20.0, 20)
    values[0] = np.nan
    series = pd.Series(values, NAMES, name="change")
    path = file(series.to_csv(index_label="IID"))
    dropped = np.where(values == -9, np.nan, values)
    for source, codes, expected in [
        (path, None, dropped),
        (path, "-99", dropped),
        (path, "none", values),
        (path, "none,-99", values),
        (values, None, values),
        (values.astype(np.float32), None, values),
        (values.tolist(), None, values),
        (series.astype("Int64"), None, values),
        (series.astype(object), "-99", values),
        (series.to_frame(), None, values),
        (series, "-9", dropped),
        (series.astype("string"), None, dropped),
    ]:
        np.testing.assert_array_equal(phenotype(source, codes=codes).quantity, expected)
        (column,) = covariates(source, missing_codes=codes).columns
        np.testing.assert_array_equal(column.values, expected)


def test_minus_nine_in_the_genotypes_own_phenotype(tmp_path):
    values = np.arange(-20, 20)
    cells = [*map(str, values)]
    assert phenotypes.from_input(cells, None).is_known.sum() == 39
    assert phenotypes.from_input(cells, None, codes="none").is_known.all()
    genotypes = np.random.default_rng(0).binomial(2, 0.5, (3, 40))
    store = dscan.from_array(genotypes, tmp_path / "store", phenotype=values)
    assert "for 40 samples" in str(store)
    assert dscan.epistasis(store, **EVERY_PAIR).info()["samples"]["used"] == 40


def test_a_lone_minus_nine_from_python_is_kept_with_a_warning():
    found = phenotype(np.r_[-9, np.arange(39.0)])
    assert found.quantity[0] == -9
    assert "give --missing-codes=-9" in found.warnings[0]


@pytest.mark.parametrize("codes", [None, "none"])
def test_minus_nine_is_never_a_status_or_a_group(codes):
    status = np.array([1, 2, -9, 2] * 10)
    assert phenotype(status, codes=codes).is_known.tolist() == (status > 0).tolist()
    groups = lists.all_groups(with_frames({"groups": status})["groups"], None, "", Samples(NAMES))
    assert groups.names == ["1", "2"]


@pytest.mark.parametrize("names", [NAMES, [str(number) for number in range(1, 41)]])
@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("FID IID age site\n", "f {0} {1} {2}"),
        ("", "f\t{0}\t{1}\t{2}"),
        ("", "{0},{1},{2}"),
        ("eid;age;site\n", "{0};{1};{2}"),
        ("Release 7\nage,site,donor\n", "{1},{2},{0}"),
    ],
)
def test_the_samples_may_lie_far_down_a_biobanks_table(file, names, header, row):
    listed = [f"9{number:06}" for number in range(5000)] + names[::-1]
    ages = 50 + np.arange(len(listed)) % 30
    lines = (row.format(name, age, "ab"[age % 2]) for name, age in zip(listed, ages, strict=True))
    path = file(header + "\n".join(lines))
    found = covariates(path, names)
    assert (found.absent, found.unmatched) == (0, 5000)
    assert found.columns[0].values.tolist() == ages[:-41:-1].tolist()
    assert found.columns[1].categories == ["a", "b"]
    assert lists.listed_samples(path, Samples(names)).chosen.all()


def test_frames_of_every_type_keep_their_rows():
    table = pd.DataFrame(
        {
            "batch": ["#1", "#2"] * 20,
            "mixed": pd.Series([1, "2", 3.5, None] * 10, dtype=object),
            "flag": pd.array([True, False, None, True] * 10, "boolean"),
            "level": pd.Categorical([3, 1] * 20),
        }
    )
    batch, mixed, flag, level = covariates(table).columns
    assert (batch.categories, flag.categories) == (["#1", "#2"], ["False", "True"])
    np.testing.assert_array_equal(mixed.values, [1, 2, 3.5, np.nan] * 10)
    assert level.values.tolist() == [1, 0] * 20
    table.index = pd.MultiIndex.from_arrays([["f"] * 40, NAMES[::-1]])
    assert covariates(table).columns[3].values.tolist() == [0, 1] * 20


def test_a_parquet_file_of_samples_is_read(tmp_path):
    pd.DataFrame({"age": np.arange(40)}, NAMES[::-1]).to_parquet(tmp_path / "covar.parquet")
    (age,) = covariates(tmp_path / "covar.parquet").columns
    assert age.values.tolist() == [*range(39, -1, -1)]
