import numpy as np
import pytest

from dscan import InputError
from dscan.tables import phenotypes
from dscan.tables.samples import Samples

SAMPLES = ["007", "7", "Zoë", "d", "e"]
FAMILIES = ["f1", "f2", "f3", "f4", "f5"]
CLEAN = "IID\tstatus\nd\t1\n007\t2\nZoë\t2\n7\t1\ne\tNA\n"
EXPECTED = [1, 0, 1, 0, -1]


def status(phenotype):
    """Return 1 for each case, 0 for each control, and -1 for any other sample."""
    return (2 * phenotype.case + phenotype.control - 1).tolist()


def read(tmp_path, content, samples=SAMPLES, families=FAMILIES, **options):
    """Write a phenotype table, and read it for these samples."""
    path = tmp_path / "pheno.txt"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return phenotypes.from_file(path, Samples(samples, families), **options)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        *(CLEAN.replace("\t", separator) for separator in (",", ";", " ", "   ", ", ")),
        *(CLEAN.replace("\n", end) for end in ("\r\n", "\r", "\n\n", "\t\t\n")),
        *(CLEAN.encode(codec) for codec in ("utf-8-sig", "utf-16", "utf-16-le", "cp1252")),
        CLEAN.partition("\n")[2],
        "Cohort 7, as of May\n# made by hand\n\n" + CLEAN,
        CLEAN.replace("IID\tstatus", "#Sample ID\tCASE"),
        CLEAN.replace("\t1", "\t1.0").replace("\t2", "\t2.0").replace("NA", ""),
        CLEAN.replace("\t1", ";1,0").replace("\t2", ";2,0").replace("\t", ";"),
        CLEAN.replace("\t1", "\t0").replace("\t2", "\t1").replace("NA", "-9"),
        CLEAN.replace("\t1", "\tControl").replace("\t2", "\tCASE"),
        '"","id","y"\n"1","d",0\n"2","007",1\n"3","Zoë",1\n"4","7",0\n',
        '"id" "y"\n"1" "d" 0\n"2" "007" 1\n"3" "Zoë" 1\n"4" "7" 0\n',
        "f4 d 1\nf1 007\t2\nf3 Zoë 2\nf2 7 1\n",
        "#FID IID SEX PHENO1\nf4 d 2 1\nf1 007 1 2\nf3 Zoë 2 2\nf2 7 1 1\n",
        "status,sample\n1,d\n2,007\n2,Zoë\n1,7\n",
    ],
)
def test_the_way_a_table_was_saved_does_not_matter(tmp_path, content):
    assert status(read(tmp_path, content)) == EXPECTED


def test_rows_and_samples_without_a_match_are_counted(tmp_path):
    found = read(tmp_path, "x 1\n007 2\n7 1\ny 2\n")
    assert (status(found), found.unmatched, found.absent) == ([1, 0, -1, -1, -1], 2, 3)


def test_numeric_names_are_not_confused_with_families_or_values(tmp_path):
    found = read(tmp_path, "1 2 2\n2 3 1\n3 1 1\n", ["1", "2", "3"], ["3", "1", "2"])
    assert status(found) == [0, 1, 0]


def test_a_repeated_name_needs_its_family(tmp_path):
    samples = ["a", "a", "b"]
    families = ["f", "g", "f"]
    assert status(read(tmp_path, "g a 2\nf a 1\nf b 2\n", samples, families)) == [0, 1, 1]
    with pytest.raises(InputError, match="line 1: 2 samples are named 'a'"):
        read(tmp_path, "a 2\nb 1\n", samples, families)


def test_names_that_plink_joined_for_a_vcf_are_found(tmp_path):
    assert status(read(tmp_path, "FID IID y\nf a 2\ng b 1\n", ["g_b", "f_a"], None)) == [0, 1]


def test_a_column_is_chosen_by_name_or_number(tmp_path):
    table = "id,Asthma,smoker\n007,1,0\n7,0,1\n"
    with pytest.raises(InputError, match=r"Asthma, smoker.*--pheno-name"):
        read(tmp_path, table)
    assert status(read(tmp_path, table, column_name="asthma"))[:2] == [1, 0]
    assert status(read(tmp_path, table, column_name="3"))[:2] == [0, 1]
    with pytest.raises(InputError, match=r"no column 'age'.*Asthma, smoker"):
        read(tmp_path, table, column_name="age")


def test_a_status_is_preferred_to_a_quantity_unless_it_is_headed_as_a_covariate(tmp_path):
    samples = [f"s{i}" for i in range(20)]
    table = "id,bmi,ill\n" + "".join(f"s{i},{20 + i / 3},{i % 2}\n" for i in range(20))
    assert status(read(tmp_path, table, samples, None)) == [0, 1] * 10
    assert read(tmp_path, table, samples, None, column_name="bmi").quantity[3] == 21
    assert read(tmp_path, table.replace("ill", "Sex_M"), samples, None).quantity[3] == 21
    for header in ("id,bmi,smoker", "id,age,Sex_M", "id,trait,ill"):
        with pytest.raises(InputError, match="Choose one with --pheno-name"):
            read(tmp_path, table.replace("id,bmi,ill", header), samples, None)


def test_a_column_of_many_diagnoses_is_not_passed_over(tmp_path):
    table = "id,flag,finding\n" + "".join(f"s{i},{i % 2},type{i % 7}\n" for i in range(20))
    with pytest.raises(InputError, match=r"flag, finding\. Choose one with --pheno-name"):
        read(tmp_path, table, [f"s{i}" for i in range(20)], None)


def test_0_1_and_2_together_are_ambiguous_but_for_a_fam(tmp_path):
    table = CLEAN.replace("NA", "0")
    with pytest.raises(InputError, match=r"ambiguous.*--case-value and --control-value"):
        read(tmp_path, table)
    assert status(read(tmp_path, table, values=("2", "1"))) == EXPECTED
    assert status(phenotypes.from_input(["2", "1", "2", "1", "0"], None)) == EXPECTED
    assert status(phenotypes.from_input(["1", "0", "1", "0", "-9"], None)) == EXPECTED


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("007 2\n7 2\n", "no controls"),
        ("007 0\n7 0\n", "no cases"),
        ("007 case\n7 contorl\n", "'contorl' is on line 2"),
        ("007 2\n7 1\n007 1\n", "lines 1 and 3: sample '007' has two different phenotypes"),
        ("x 1\ny 2\n", "No row .* named 007, 7, Zoë"),
        ("", "No row"),
        ("id a b\n007 1 2\n7 1\n", "line 3: expected 3 columns, found 2"),
        ("PK\x03\x04", "Save the sheet as CSV"),
    ],
)
def test_a_table_that_cannot_be_used_is_refused(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)


@pytest.mark.parametrize("header", ['"","donor","y"', "No,Patient ID,y", '"donor","y"'])
def test_row_numbers_are_not_taken_for_numbered_samples(tmp_path, header):
    found = read(
        tmp_path,
        header + "\n1,5,1\n2,4,1\n3,1,0\n4,2,0\n5,3,0\n",
        list("12345"),
        None,
        column_name="y",
    )
    assert status(found) == [0, 0, 0, 1, 1]


def test_two_columns_that_could_name_the_samples_are_refused(tmp_path):
    with pytest.raises(InputError, match=r"id, sample\. Head the right one IID"):
        read(tmp_path, "id,sample,y\n1,5,1\n2,4,1\n3,1,0\n4,2,0\n5,3,0\n", list("12345"), None)


@pytest.mark.parametrize(
    ("header", "name"), [("#donor\ty", "y"), ("donor\t250.2", "250.2"), ("donor y", "y")]
)
def test_the_named_column_shows_where_the_header_is(tmp_path, header, name):
    assert (
        status(read(tmp_path, CLEAN.replace("IID\tstatus", header), column_name=name)) == EXPECTED
    )


def test_remarks_are_passed_over_and_sex_is_never_assumed(tmp_path):
    assert status(read(tmp_path, "id,y,remarks\n007,1,late\n7,0,\n"))[:2] == [1, 0]
    with pytest.raises(InputError, match="no column of case status, only SEX"):
        read(tmp_path, "FID IID SEX\nf1 007 1\nf2 7 2\n")


@pytest.mark.parametrize(("mean", "code"), [(0, "-999"), (170, "-99"), (170, "999"), (0, "-99.9")])
def test_codes_for_missing_are_never_taken_as_values(tmp_path, mean, code):
    cells = [code] * 5 + [f"{value:.3f}" for value in np.random.default_rng(0).normal(mean, 1, 45)]
    samples = Samples([f"s{i}" for i in range(50)])
    path = tmp_path / "trait"
    path.write_text("IID height\n" + "".join(f"s{i} {cell}\n" for i, cell in enumerate(cells)))
    for read in (
        lambda codes: phenotypes.from_input(cells, None, codes=codes),
        lambda codes: phenotypes.from_file(path, samples, codes=codes),
    ):
        with pytest.raises(InputError, match=f"--missing-codes={code};"):
            read(None)
        assert (read(code).is_known.sum(), read("none").is_known.sum()) == (45, 50)


def test_minus_nine_among_a_fams_values_is_missing_with_a_warning():
    found = phenotypes.from_input([f"{value / 2:g}" for value in range(-30, 30)], None)
    assert found.is_known.sum() == 59
    assert "is -9 for 1 sample" in found.warnings[0]
