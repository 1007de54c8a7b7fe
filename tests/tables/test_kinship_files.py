"""Reading the relationship matrices of GCTA and PLINK."""

import subprocess
from pathlib import Path

import numpy as np
import pytest

import dscan
from dscan import InputError
from dscan.options.kinship import kinship_files
from dscan.tables.kinship import read_kinship
from dscan.tables.samples import Samples
from tests.studies import make_study

NAMES = ["a", "b", "c"]
MATRIX = np.array([[1, 0.5, 0.25], [0.5, 1.25, -0.125], [0.25, -0.125, 0.75]], np.float32)
TRIANGLE = MATRIX[np.tril_indices(3)]
IDS = "f a\nf b\nf c\n"
TEXT = "1\n0.5 1.25\n0.25 -0.125 0.75\n"


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("dscan.arrays._PART_SIDE", 2)


def read(files, name="k", names=NAMES, families=None):
    for suffix, content in files.items():
        Path(f"k.{suffix}").write_bytes(content.encode() if isinstance(content, str) else content)
    return read_kinship(name, Samples(names, families), np.ones(len(names), bool))


@pytest.mark.parametrize(
    "command",
    [
        "plink1.9 --make-grm-bin",
        "plink1.9 --make-grm-gz",
        "plink1.9 --make-grm-gz no-gz",
        "plink1.9 --make-rel",
        "plink1.9 --make-rel square gz",
        "plink1.9 --make-rel square0",
        "plink1.9 --make-rel bin",
        "plink1.9 --make-rel triangle bin4",
        "plink2 --make-grm-bin id-header",
        "plink2 --make-grm-list",
        "plink2 --make-grm-list zs id-header",
        "plink2 --make-rel zs",
        "plink2 --make-rel square bin4",
        "plink2 --make-rel square0 bin",
        "plink2 --make-rel triangle bin",
    ],
)
def test_plinks_files_give_some_samples_in_another_order(program, command):
    study = make_study(1, 200, 55)
    expected = dscan.kinship(study.write_bed("in.bed")).matrix
    name, *flags = command.split()
    arguments = [program(name), "--bfile", "in", "--maf", "0.05", "--out", "k", *flags]
    subprocess.run(arguments, check=True, capture_output=True)
    order = np.random.default_rng(0).permutation(55)[:20]
    samples = Samples([*(study.samples[sample] for sample in order), "absent"])
    files = kinship_files("k")
    assert len(files) == 2
    for given in ("k", *files, *map(str, Path().glob("k.grm.N.bin"))):
        assert kinship_files(given) == files
        matrix = read_kinship(given, samples, np.arange(21) < 20)
        np.testing.assert_allclose(matrix, expected[np.ix_(order, order)], atol=1e-5)
        np.testing.assert_array_equal(matrix, matrix.T)


@pytest.mark.parametrize(
    "ids",
    [
        "a\nb\nc",
        "#IID\na\nb\nc\n",
        "#IID\tSID\na\t1\nb\t1\nc\t1\n",
        "\ufeffFID,IID\r\nf,a\r\nf,b\r\nf,c\r\n\r\n",
        "0_a\n0_b\n0_c\n",
    ],
)
def test_ids_may_lack_families_and_have_a_header(ids):
    np.testing.assert_array_equal(read({"rel": TEXT, "rel.id": ids}), MATRIX)


def test_families_tell_samples_of_one_name_apart():
    matrix = read({"rel": TEXT, "rel.id": "x 1\ny 1\nz 1\n"}, "k", ["1"] * 3, ["z", "y", "x"])
    np.testing.assert_array_equal(matrix, MATRIX[::-1, ::-1])


def test_one_of_several_matrices_can_be_named():
    files = {"rel": TEXT, "rel.id": IDS, "grm.bin": (2 * TRIANGLE).tobytes(), "grm.id": IDS}
    with pytest.raises(InputError, match=r"several matrices: k\.grm\.bin.*k\.rel\. Name"):
        read(files)
    np.testing.assert_array_equal(read(files, "k.rel"), MATRIX)
    np.testing.assert_array_equal(read(files, "k.grm.id"), 2 * MATRIX)


def test_nan_in_a_sample_that_is_not_used_does_no_harm():
    files = {"rel": "1\n0.5 1.25\nnan nan nan\n", "rel.id": IDS}
    np.testing.assert_array_equal(read(files, names=NAMES[:2]), MATRIX[:2, :2])


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "no relationship matrix at k"),
        ({"rel": TEXT}, r"k\.rel\.id is missing"),
        ({"rel": TEXT, "rel.id": ""}, "lists no samples"),
        ({"rel": TEXT, "rel.id": "a\nb\nd\n"}, "lacks 1 of the 3 samples in use: c"),
        ({"rel": TEXT, "rel.id": IDS + "f a\n"}, "repeats the sample name"),
        ({"rel": TEXT, "rel.id": IDS + "f d\n"}, "4 samples, but k.rel ends after 3 rows"),
        ({"rel": TEXT + "0 0 0 1\n", "rel.id": IDS}, "has more rows"),
        ({"rel": "1 0\n0 1\n0 0\n", "rel.id": IDS}, "2 numbers on line 1"),
        ({"rel": "a b c\n" + TEXT, "rel.id": IDS}, "line 1: expected only numbers"),
        ({"grm.bin": TRIANGLE.tobytes()[:-1], "grm.id": IDS}, "k.grm.bin has 23 bytes"),
        ({"grm": "1 1 9 1\n2 2 9 1\n2 1 9 0\n", "grm.id": IDS}, "line 2: expected sample 2"),
        ({"rel": TEXT.replace("0.25", "nan"), "rel.id": IDS}, "nan for the samples c and a"),
        ({"rel": TEXT.replace("0.25", "1e300"), "rel.id": IDS}, r"1e\+300 for the samples"),
        ({"rel": "1 0 0.3\n0 1 0\n0.2 0 1\n", "rel.id": IDS}, "not symmetric.*c and a"),
        ({"king": "0.1\n0 0\n", "king.id": IDS}, "names.*KING"),
        ({"mdist.bin": b"", "mdist.id": IDS}, "names.*distances"),
        ({"rel": "0.1\n0 0\n", "rel.id": IDS}, "without its diagonal.*KING"),
        ({"rel.bin": bytes(12), "rel.id": IDS}, "without its diagonal.*KING"),
        ({"rel": "0.5\n0.1 0.5\n0 0 0.5\n", "rel.id": IDS}, "diagonal of 0.5.*KING"),
        ({"rel": "0 2 3\n2 0 1\n3 1 0\n", "rel.id": IDS}, "diagonal of 0,.*distances"),
    ],
)
def test_what_cannot_be_used_is_refused_with_its_cause(files, message):
    with pytest.raises(InputError, match=message):
        read(files)


def test_samples_of_one_name_are_refused():
    with pytest.raises(InputError, match="2 samples are named"):
        read({"rel": TEXT, "rel.id": IDS}, names=["a", "a"])


def test_a_matrix_beyond_the_memory_is_refused(monkeypatch):
    monkeypatch.setattr("dscan.tables.kinship.available_memory", lambda: 10)
    with pytest.raises(InputError, match="of memory"):
        read({"rel": TEXT, "rel.id": IDS})
