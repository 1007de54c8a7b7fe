"""Covariate files, and what becomes of awkward columns."""

import numpy as np
import pytest

from dscan import InputError
from dscan.analyses.adjustment import adjust
from dscan.options.refining import RefineOptions
from dscan.tables.samples import Samples

N = 120
SAMPLES = [f"s{i}" for i in range(N)]
CASE = np.arange(N) % 2 == 0
_rng = np.random.default_rng(0)
AGE, PC = _rng.uniform(20, 80, N).round(1), _rng.normal(size=N).round(4)
SITE = np.array(["north", "south", "west"])[np.arange(N) % 3]


@pytest.fixture
def read(tmp_path):
    def of(text, **options):
        (tmp_path / "covar.txt").write_text(text)
        samples = Samples(SAMPLES, [f"f{name}" for name in SAMPLES])
        return adjust(
            samples, CASE | ~CASE, CASE, RefineOptions(covar=tmp_path / "covar.txt", **options)
        )

    return of


def table(separator="\t", **columns):
    rows = [["IID", *columns], *zip(SAMPLES, *columns.values(), strict=True)]
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def changed(column, **cells):
    return [cells.get(name, value) for name, value in zip(SAMPLES, column, strict=True)]


def terms(found):
    return {column.name: column.terms for column in found.description.columns}


def assert_spans(found, *columns):
    design = np.column_stack([np.ones(N), *columns])[found.used]
    basis = found.covariates
    assert len(basis) == design.shape[1]
    np.testing.assert_allclose(basis.T @ (basis @ design) / len(design), design, atol=1e-6)


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("", "f{0} {0} {1} {2}"),
        ("FID IID COV1 COV2 \n", "f{0} {0} {1} {2} "),
        ("#FID\tIID\tPC1\tPC2\n", "f{0}\t{0}\t{1}\t{2}"),
        ("#IID\tPAT\tMAT\tPC1\tPC2\n", "{0}\tp{0}\t0\t{1}\t{2}"),
        ('"","sample","age","pc"\n', '"r{0}","{0}",{1},{2}'),
    ],
)
def test_the_forms_of_plink_and_r_in_any_order(read, header, row):
    lines = [row.format(*values) + "\n" for values in zip(SAMPLES, AGE, PC, strict=True)]
    found = read(header + "".join(lines[::-1] + lines[:3]))
    assert_spans(found, AGE, PC)
    assert (found.fingerprint, found.warnings) == (read(table(age=AGE, pc=PC)).fingerprint, [])


def test_decimal_commas(read):
    assert_spans(read(table(";", age=AGE, pc=PC).replace(".", ",")), AGE, PC)


def test_categories_from_text_and_from_numbers(read):
    batch = np.arange(N) // 30
    text = table(site=changed(SITE, s3="North ", s6="\uff4eorth."), batch=changed(batch, s1="0.0"))
    assert terms(read(text)) == {"site": 2, "batch": 1}
    found = read(text, categorical="batch")
    assert_spans(found, SITE == "south", SITE == "west", *(batch == n for n in (1, 2, 3)))
    assert found.description.columns[0].categories == ["north", "south", "west"]


def test_categories_that_only_look_like_something_else(read):
    text = table(batch=np.array(["1.1", "1.10", "2"])[np.arange(N) % 3])
    assert terms(read(text, categorical="batch")) == {"batch": 2}
    text = table(site=np.where(SITE == "west", "NONE", SITE))
    assert read(text).used.all()
    assert read("#" + text).used.tolist() == (SITE != "west").tolist()


def test_columns_by_name_number_and_range(read):
    text = table(PC1=PC, PC2=PC**2, PC3=PC**3, **{"age, years": AGE, "a-b": SITE})
    assert list(terms(read(text, covar_name="pc2-PC3, a-b"))) == ["PC2", "PC3", "a-b"]
    assert list(terms(read(text, covar_name=["age, years", 2]))) == ["age, years", "PC1"]


def test_samples_without_a_covariate_are_left_out_and_counted(read):
    text = table(age=changed(AGE, s0="NA", s1="-9"), site=changed(SITE, s1="", s2="."))
    found = read(text.replace("s119\t", "other\t"))
    assert np.flatnonzero(~found.used).tolist() == [0, 1, 2, 119]
    assert (found.removed["no_covariate"], found.warnings) == (4, [])
    assert [column.missing for column in found.description.columns] == [3, 3]
    assert found.description.samples_not_in_file == found.description.unmatched_rows == 1


def test_scale_and_origin_do_not_matter(read):
    assert_spans(read(table(a=AGE * 1e90, b=PC * 1e-200)), AGE, PC)
    assert_spans(read(table(day=np.arange(N) + 10**15)), np.arange(N))


def test_columns_that_add_nothing_are_left_out_and_cost_no_sample(read):
    useless = {"chip": changed(["v2"] * N, s0="NA"), "status": CASE + 1, "note": [""] * N}
    found = read(table(age=AGE, months=12 * AGE + 3, **useless))
    assert_spans(found, AGE)
    assert found.used.all()
    assert [warning.partition("it is ")[2] for warning in found.warnings] == [
        "explained by earlier covariates.",
        "constant.",
        "the same as case status.",
        "missing for every sample.",
    ]


def test_a_category_of_only_cases_is_left_out(read):
    found = read(table(age=AGE, site=changed(SITE, s0="east", s2="east", s4="east")))
    assert np.flatnonzero(~found.used).tolist() == [0, 2, 4]
    assert (found.removed["status_determined"], terms(found)) == (3, {"age": 1, "site": 2})
    assert "site east has only cases" in found.warnings[0]


@pytest.mark.parametrize(
    ("columns", "words"),
    [
        ({"age": np.where(CASE & (AGE > 50), np.nan, AGE)}, "0% of the controls lack a covariate"),
        ({"cold": changed(AGE - 50, s3=-9)}, "-9 for 1 sample, which is read as missing"),
        ({"pay": changed(range(800, 800 + N), s3="1.250")}, "If the point marks thousands"),
        ({"set": [f"set{i // 4}" for i in range(N)]}, "29 terms for 120 samples"),
        ({"sex": np.arange(N) % 3}, "If 0 means unknown"),
    ],
)
def test_warnings(read, columns, words):
    (warning,) = read(table(**columns)).warnings
    assert words in warning


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (table(age=changed(AGE, s5="4O")), {}, "line 7: age is '4O', which is no plain number"),
        (table(age=[f"{age} y" for age in AGE]), {}, "line 2: age is .* no plain number"),
        (table(age=changed(AGE, s5=999999999)), {}, "line 7: .* --missing-codes=999999999"),
        (table(age=changed(AGE, s5=123456789)), {}, "line 7: .* so far from the other values"),
        (table(age=changed(AGE, s5="1e999")), {}, r"line 7: .* limit of 1e\+100"),
        (table(pay=changed(range(N), s5="1,250")), {}, "line 7: .* thousands or decimals"),
        (table(tube=[f"T{i}" for i in range(N)]), {}, "tube has 120 categories"),
        (table(age=AGE), {"categorical": "age"}, "age has 1.. categories"),
        (table(age=AGE) + "s5\t1\n", {}, "lines 7, 122: sample 's5' has different values of age"),
        (table(age=AGE), {"covar_name": "aeg"}, "no column 'aeg'. Give --covar-name one of: age"),
        (table(a=AGE, s=SITE), {"covar_name": "a", "categorical": "s"}, "not among the covariates"),
        (table(ill=CASE), {"covar_name": "ill"}, "ill in .* is the same as case status"),
        (table(score=AGE + 60 * CASE), {}, "tell the cases from the controls"),
        (table(onset=np.where(CASE, AGE, np.nan)), {}, "No control has every covariate"),
        ("IID\tage\nx\t1\n", {}, "No row of"),
    ],
    ids=lambda value: value[-30:] if isinstance(value, str) and "\n" not in value else "",
)
def test_refusals(read, text, options, message):
    with pytest.raises(InputError, match=message):
        read(text, **options)
