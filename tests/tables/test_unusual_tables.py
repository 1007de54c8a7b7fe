"""Quoted line breaks, tables without names, rival columns, and lists of places."""

import numpy as np
import pytest

import dscan
from dscan import InputError
from dscan.fs import folder_at
from dscan.genotypes.store.reader import StoreReader
from dscan.options import RefineOptions
from dscan.study import Stores
from dscan.tables import lists, phenotypes
from dscan.tables.covariates import read_covariates
from dscan.tables.samples import Samples
from tests.tables.test_side_files import chosen, saved

ABC = Samples(["a", "b", "c"])


def status(path, samples=ABC, **options):
    """Read a phenotype file as 2 for each case, 1 for each control, and 0 for the others."""
    found = phenotypes.from_file(path, samples, **options)
    return (2 * found.case + found.control).tolist()


@pytest.mark.parametrize(
    "text",
    [
        'IID,note,status\na,"one\ntwo",1\nb,,0\nc,"x",1\n',
        'IID,note,status\r\na,"one\n\nb,x,1\n""two""",1\r\nb,,0\r\nc,,1\r\n',
        'IID\t"Case\nstatus"\tnote\na\t1\t"x\ry"\nb\t0\t\nc\t1\t\n',
        'IID;note;status\ra;"one\ntwo";1\rb;;0\rc;;1\r',
        'IID,status,note\na,1,"\nb,0,"\nc,1,5" tall\n',
        'IID,status,note\na,1,"never closed\nb,0,x\nc,1,y\n',
    ],
)
def test_a_line_break_in_a_quoted_cell_loses_nothing(file, text):
    assert status(file(text)) == [2, 1, 2]


@pytest.mark.parametrize(
    ("heading", "values", "rival", "others", "is_clear"),
    [
        ("smoker", "1 0 1", "group", "AD CN CN", False),
        ("treated", "yes no yes", "batch", "7 8 8", False),
        ("status", "1 0 1", "diagnosis", "AD CN MCI", False),
        ("status", "1 0 1", "site", "north south south", True),
        ("t2d", "case control case", "site", "north south south", True),
        ("t2d", "1 0 1", "site", "north north north", True),
    ],
)
def test_a_status_is_taken_only_where_no_other_column_could_be_it(
    file, heading, values, rival, others, is_clear
):
    rows = zip("abc", values.split(), others.split(), strict=True)
    path = file("".join(",".join(row) + "\n" for row in [("id", heading, rival), *rows]))
    if not is_clear:
        with pytest.raises(InputError, match=f"{heading}, {rival}. Choose one with --pheno-name"):
            status(path)
    assert status(path, column_name=None if is_clear else heading) == [2, 1, 2]


@pytest.mark.parametrize(
    ("names", "families", "written"),
    [
        ("a_a b_b c_c", None, "a b c"),
        ("0_a 0_b 0_c", None, "a b c"),
        ("F1_a F1_b F2_c", None, "a b c"),
        ("x_1_x_1 x_2_x_2 7_7", None, "x_1 x_2 7"),
        ("a b c", None, "a_a 0_b c"),
        ("1 1 2", "f g g", "f_1 g_1 g_2"),
        ("é b c", None, "e\u0301 b c"),
    ],
)
def test_a_name_may_be_joined_with_its_family_on_either_side(file, names, families, written):
    samples = Samples(names.split(), families and families.split())
    (a, b, c) = written.split()
    assert status(file(f"IID,status\n{c},1\n{b},0\n{a},1\n"), samples) == [2, 1, 2]
    assert chosen(lists.listed_samples(file(f"{c}\n{a}\n"), samples)) == [0, 2]


def test_a_number_is_not_taken_for_the_end_of_a_name(file):
    with pytest.raises(InputError, match="No row"):
        status(file("IID,status\n1,1\n2,0\n3,1\n"), Samples(["case_1", "control_2", "case_3"]))


@pytest.mark.parametrize(
    ("text", "column"),
    [
        ("1\n0\n1\n", None),
        ("ill\r\nyes\r\nno\r\nyes", None),
        ("0.5 2\n1.5 1\nNA 2\n", "2"),
        ("x;y\n0,5;1\n1;0\n2;1\n", "y"),
    ],
)
def test_rows_without_names_are_taken_in_order(file, text, column):
    assert status(file(text), column_name=column, in_order=True) == [2, 1, 2]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1\n\n0\n", "has 2 rows of values"),
        ("ill\n1\n0\n", "has 2 rows"),
        ("1,0\n0,1\n1,1\n", "commas could mark"),
    ],
)
def test_rows_in_order_must_be_one_for_each_sample(file, text, message):
    with pytest.raises(InputError, match=message):
        status(file(text), in_order=True)


@pytest.mark.parametrize(
    ("values", "is_doubtful"),
    [
        ("0 1 -1 2 2 0", True),
        ("61.5 -121 3 -818 7 9", True),
        ("1 -1 1 -1 1 1", False),
        ("-1 -0.5 2 1 0 1", False),
        ("-5 -4 -3 -2 -1 0", False),
    ],
)
def test_a_few_negative_whole_numbers_may_be_codes(file, values, is_doubtful):
    path = file("\n".join(values.split()))
    samples = Samples(list("abcdef"))

    def read(**options):
        options = RefineOptions(covar=path, covar_in_order=True, **options)
        return read_covariates(path, samples, np.ones(6, bool), options).columns[0].values.tolist()

    if is_doubtful:
        with pytest.raises(InputError, match="--missing-codes=-1"):
            read()
    assert read(missing_codes="none" if is_doubtful else None) == [*map(float, values.split())]


@pytest.fixture(scope="module")
def stores(tmp_path_factory):
    """Give a store in which some IDs look like contigs."""
    labels = {"contigs": ["chr1"] * 3 + ["chr2"] * 2, "positions": [1000, 2000, 3000, 1000, 100000]}
    path = tmp_path_factory.mktemp("places") / "store"
    dscan.from_array(np.eye(5), path, ids=["rs1", "rs2", "1", "2", "rs5"], **labels)
    return Stores([StoreReader(folder_at(path))])


@pytest.mark.parametrize("seed", range(20))
def test_every_way_of_saving_places_reads_the_same(stores, file, seed):
    sites = saved([["1", "2000"], ["2", "100000"], ["2", "7"]], ["CHROM", "POS"], seed)
    ranges = saved(
        [["chr1", "1000", "2500", "a"], ["chr2", "5", "1000", "b"]],
        ["chr", "start", "end", "gene"],
        seed,
    )
    assert (chosen(found := stores.listed(file(sites))), found.unmatched) == ([1, 4], 1)
    assert chosen(stores.listed(file(ranges))) == [0, 1, 3]
    assert chosen(stores.listed(file(ranges, "genes.bed"))) == [1, 3]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1:1,000-2,000\n2:100000\n", [0, 1, 4]),
        ("1 1000 3000 rs2\n", [0, 1, 2]),
        ("1\t2000\tA\tG\n2\t1e+05\tC\tT\n", [1, 4]),
        ("1.0;2 000\n2.0;100\u00a0000\n", [1, 4]),
        ("1 2000 2\n2 100000 3\n", [1, 4]),
        ("P BP CHR\n0.1 2000 1\n0.2 1000 2\n", [1, 3]),
        ("track name=x\n#chrom chromStart chromEnd\n1 1000 2000\n", [1]),
        ("chr1 rs2 0 1000 A C\n", [1]),
    ],
)
def test_a_list_may_hold_places_in_several_forms(stores, file, text, expected):
    assert chosen(stores.listed(file(text + text.splitlines()[-1]))) == expected


@pytest.mark.parametrize("header", ["", "chr;pos\n"])
def test_a_point_that_may_mark_thousands_is_refused(stores, file, header):
    with pytest.raises(InputError, match=r"line [12]: .*2\.000'"):
        stores.listed(file(header + "1;2.000\n2;100.000\n"))


@pytest.mark.parametrize("line", ["1 3000 2000", "1 2.000 3000", "1 2000"])
def test_a_spoilt_range_is_refused_with_its_line(stores, file, line):
    with pytest.raises(InputError, match="line 3: expected a contig and a start and an end"):
        stores.listed(file(f"1 1 2\n1 5 9\n{line}\n1 7 9\n"))
