"""Lists, groups and region pairs, as people and spreadsheets save them."""

import random

import numpy as np
import pytest

import dscan
from dscan import InputError
from dscan.fs import folder_at
from dscan.genotypes.store.reader import StoreReader
from dscan.study import Stores
from dscan.tables import lists
from dscan.tables.region_pairs import read_region_pairs
from dscan.tables.samples import Samples

SAMPLES = ["007", "7", "NA1", "NA2", "NA3"]
FAMILIES = ["f1", "f2", "f3", "f4", "f5"]
IDS = ["rs1", "rs2", "1", "2", "rs5"]


def saved(rows, header, seed):
    """Return a table as saved in one of many ways, which the seed picks."""
    rng = random.Random(seed)
    separator = rng.choice("\t,; ")
    end = rng.choice(["\n", "\r\n"])
    quote = rng.choice(["", '"'])
    padding = "" if separator == " " else rng.choice(["", separator])
    top = [[rng.choice([str.upper, str.lower, str.title])(x) for x in header]] * rng.randrange(2)
    lines = [separator.join(f"{quote}{x}{quote}" for x in row) + padding for row in top + rows]
    lines.insert(rng.randrange(len(lines) + 1), padding)
    lines[:0] = rng.choice(
        [[], ["# made by hand"], ["Supplementary table of my study", ""], ["My list"]]
    )
    text = end.join(lines) + rng.choice(["", end])
    return text.encode(rng.choice(["utf-8", "utf-8-sig", "utf-16"]))


def chosen(listed):
    return np.flatnonzero(listed.chosen).tolist()


@pytest.fixture(scope="module")
def variants(tmp_path_factory):
    """Give a function that reads a list of variants, some of whose IDs are numbers."""
    path = tmp_path_factory.mktemp("lists") / "store"
    dscan.from_array(np.eye(5), path, ids=IDS, positions=[100, 200, 300, 400, 500])
    return Stores([StoreReader(folder_at(path))]).listed


def members(path, group):
    """List the samples that a file puts in a group."""
    groups = lists.named_groups(path, group, None, Samples(SAMPLES))
    return sorted(sample for flags in groups.values() for sample in flags.nonzero()[0].tolist())


def regions(path):
    """List a file's region pairs as text, without possible titles."""
    return [
        (str(pair.a.region), str(pair.b.region))
        for pair in read_region_pairs(path)
        if not pair.may_be_title
    ]


@pytest.mark.parametrize("seed", range(60))
def test_every_way_of_saving_a_list_reads_the_same(file, variants, seed):
    for rows, header in [
        ([["007"], ["NA2"], ["gone"]], ["sample"]),
        ([["f1", "007"], ["f4", "NA2"], ["f9", "gone"]], ["FID", "IID"]),
    ]:
        listed = lists.listed_samples(file(saved(rows, header, seed)), Samples(SAMPLES, FAMILIES))
        assert chosen(listed) == [0, 3]
    rows = [
        ["007", "GBR", "EUR"],
        ["7", "YRI", "AFR"],
        ["NA1", "FIN", "EUR"],
        ["NA3", "CHB", "EAS"],
    ]
    path = file(saved(rows, ["sample", "pop", "super_pop"], seed))
    for group, expected in [("EUR", [0, 2]), ("yri", [1]), ("GBR,EAS", [0, 4])]:
        assert members(path, group) == expected
    groups = lists.all_groups(path, "3", "--strata-name", Samples(SAMPLES))
    assert (groups.names, groups.codes.tolist()) == (["EUR", "AFR", "EAS"], [0, 1, 0, -1, 2])
    assert chosen(variants(file(saved([["rs2"], ["rs9"], ["rs5"]], ["SNP"], seed)))) == [1, 4]
    rows = [["1", "rs2", "2"], ["1", "rs5", "1"], ["1", "rs1", "9"]]
    assert chosen(variants(file(saved(rows, ["chr", "snp", "bp"], seed)))) == [0, 1, 4]

    expected = [("1:1000-2000", "chr2:5-1200000"), ("X", "1:1-9")]
    rows = [["1:1,000-2,000", "chr2:5-1,200,000"], ["X", "1:1-9"]]
    assert regions(file(saved(rows, ["region_a", "region_b"], seed))) == expected
    rows = [["1", "999", "2000.0", "chr2", "4", "1200000", "name", "5"]]
    header = ["chrom1", "start1", "end1", "chrom2", "start2", "end2", "name", "score"]
    assert regions(file(saved(rows, header, seed), "list.bedpe")) == expected[:1]


def test_names_may_share_a_line(file, variants):
    assert chosen(lists.listed_samples(file("NA1, NA3,007"), Samples(SAMPLES))) == [0, 2, 4]
    assert chosen(
        lists.listed_samples(file("7 NA1"), Samples(SAMPLES, ["a", "b", "7", "c", "d"]))
    ) == [2]
    assert chosen(lists.listed_samples(file("NA1,NA3\n007,7\n"), Samples(SAMPLES))) == [0, 1, 2, 4]
    assert chosen(variants(file("SNP,P,proxy\nrs1,0.1,rs2\n"))) == [0]
    assert chosen(variants(file("rs1 rs2\nrs5\n"))) == [0, 1, 4]


def test_a_headed_list_has_one_sample_to_a_line(file):
    assert chosen(lists.listed_samples(file("IID,mate\n1,2\n3,4\n"), Samples([*"1234"]))) == [0, 2]


def test_a_header_is_not_counted_as_a_name_that_is_lacking(file, variants):
    assert lists.listed_samples(file("IID\ngone\nNA1\n"), Samples(SAMPLES)).unmatched == 1
    assert lists.listed_samples(file("gone\nNA1\n"), Samples(SAMPLES)).unmatched == 1
    assert variants(file("rsID\nrs9\nrs1\n")).unmatched == 1


def test_groups_that_are_equal_only_as_fractions_stay_apart(file):
    assert members(file("NA1 1.1\nNA2 1.10\n"), "1.1") == [2]


def test_groups_as_plink_writes_clusters(file):
    path = file("f1 007 1\nf2 7 1.0\nf3 NA1 NA\nf4 NA2 2\n")
    assert lists.all_groups(path, None, "", Samples(SAMPLES, FAMILIES)).codes.tolist() == [
        0,
        0,
        -1,
        1,
        -1,
    ]
    path = file("FID IID\nf 007\ng 7\nf NA1\n")
    assert lists.all_groups(path, "FID", "", Samples(SAMPLES)).codes.tolist() == [0, 1, 0, -1, -1]
    with pytest.raises(InputError, match="lines 1 and 3: sample 'NA1' is in two groups"):
        lists.all_groups(file("NA1 a\nNA2 a\nNA1 b\n"), None, "", Samples(SAMPLES))


def test_a_group_in_two_columns_is_refused(file):
    with pytest.raises(InputError, match="several columns"):
        members(file("id,pop,sex\nNA1,1,2\nNA2,2,1\n"), "1")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no pair"),
        ("1:1-5 2:1-5\n1:1-5\n", "line 2: expected two regions"),
        ("1:1-5\n1:1-5 2:1-5\n", "line 1: expected two regions"),
        ("1 0 50.000 2 0 9.000\n", "line 1: expected two regions"),
        ("a.vcf,1,500,b.vcf,900\n1:1-5 2:1-5\n", "line 1: expected two regions"),
        ("1:9-5 2:1-5\n", "line 1: The region 1:9-5 ends before"),
        ("1\t0\t5\t2\t0\t5\n", r"line 1: There is no file.*\.bedpe"),
    ],
)
def test_a_bad_list_of_pairs_names_its_line(file, text, message):
    with pytest.raises(InputError, match=message):
        read_region_pairs(file(text))
