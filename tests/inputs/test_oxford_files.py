"""What a .gen shows of its contigs and a .sample of its phenotype, and odd BGENs."""

import logging
import struct
from pathlib import Path

import pytest

import dscan
from dscan import InputError
from tests.helpers import stored_genotypes

FILES = Path(__file__).with_name("files")
COLUMNS = {
    "smoker": "B 1 1 0 0",
    "case": "B 1 0 1 0",
    "diagnosis": "D AD CN AD CN",
    "site": "D 1 2 2 1",
    "sex": "D 1 2 1 2",
}


@pytest.fixture
def gen(tmp_path):
    """Return a function that writes a .gen of four samples, and its .sample."""

    def gen(starts=("1 a 5", "1 b 9"), columns=()):
        """Write a .gen whose lines have these `starts`, and a .sample with these `columns`."""
        cells = [["ID_1", "0", *"abcd"], *([name, *COLUMNS[name].split()] for name in columns)]
        rows = (" ".join(row) + "\n" for row in zip(*cells, strict=True))
        (tmp_path / "in.sample").write_text("".join(rows))
        calls = "A G 1 0 0 0 1 0 0 0 1 0 1 0"
        (tmp_path / "in.gen").write_text("".join(f"{start} {calls}\n" for start in starts))
        return tmp_path / "in.gen"

    return gen


@pytest.mark.parametrize(
    ("starts", "contigs"),
    [
        (["scaf_1:9_A_G scaf_1:9_A_G 9", "scaf_2:5_A_G rs2 5"], ["scaf_1", "scaf_2"]),
        (["s1 a 1", "s2 b 2", "s2 c 3", "s3 d 4", "s4 e 5"], ["s1", "s2", "s3", "s4"]),
        (["scaffold7 a 1", "scaffold8 b 2"], ["scaffold7", "scaffold8"]),
        (["scaffold_100:9_A_G . 9", "scaffold_101:5_A_G . 5"], ["scaffold_100", "scaffold_101"]),
        (["chr1_5 a 5", "chr1_9 b 9"], ["1"]),
        (["--- rs1:5:A:G 5", "--- rs2:9:A:G 9"], ["1"]),
        (["probe1 a 5", "probe1 a 5", "probe2 b 9"], ["1"]),
    ],
)
def test_a_gen_keeps_its_scaffolds_apart(load, gen, starts, contigs):
    assert load(gen(starts)).contigs == contigs


def test_a_first_column_that_may_hold_contigs_is_asked_about(load, gen):
    with pytest.raises(InputError, match=r"contigs or IDs\. Put a column of contigs"):
        load(gen(["s1 a 9", "s2 b 5"]))


@pytest.mark.parametrize(
    ("columns", "is_kept"),
    [
        (["smoker", "diagnosis"], False),
        (["smoker", "site"], False),
        (["case", "diagnosis"], False),
        (["case", "site"], True),
        (["smoker", "sex"], True),
    ],
)
def test_a_binary_column_is_the_phenotype_only_without_a_rival(load, gen, columns, is_kept):
    summary = str(load(gen(columns=columns)))
    assert ("2 cases, 2 controls" in summary) == is_kept
    assert (f"({', '.join(columns)}), none kept: give the .sample to --pheno" in summary) != is_kept


def test_a_sample_file_with_rivals_serves_as_the_phenotype_file(gen, tmp_path):
    path = gen(columns=["smoker", "diagnosis"])
    out = tmp_path / "out"
    with pytest.raises(InputError, match="Give --pheno"):
        dscan.epistasis(path, out, ld_width=0)
    status = {"case_value": "AD", "control_value": "CN"}
    result = dscan.epistasis(path, out, ld_width=0, pheno=tmp_path / "in.sample", **status)
    assert "diagnosis" in str(result)


def test_reading_a_bgen_installs_no_log_handler(load, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(logging.root, "handlers", [])
        load(FILES / "bgen-as-fasta/small.bgen")
        assert logging.root.handlers == []


def write_bgen(path, claimed, held, ploidies, is_phased=False):
    """Write an uncompressed BGEN 1.2 in which every copy is the first allele."""
    samples = len(ploidies)
    block = struct.pack("<IHBB", samples, 2, min(ploidies), max(ploidies))
    block += bytes([*ploidies, is_phased, 8])
    for ploidy in ploidies:
        block += bytes([255] * ploidy if is_phased else [255, 0][:ploidy])
    content = struct.pack("<4I4sI", 20, 20, claimed, samples, b"bgen", 2 << 2)
    for position in range(1, held + 1):
        content += struct.pack("<HH1sH1sIH", 0, 1, b"v", 1, b"1", position, 2)
        content += struct.pack("<I1sI1sI", 1, b"C", 1, b"A", len(block)) + block
    path.write_bytes(content)
    return path


@pytest.mark.parametrize("region", [None, "1:2-3"])
def test_a_bgen_that_holds_more_variants_than_it_counts_is_refused(load, tmp_path, region):
    assert load(write_bgen(tmp_path / "in.bgen", 3, 3, [2, 2])).n_variants == 3
    with pytest.raises(InputError, match=r"damaged at variant 1 .*counts no more variants"):
        load(write_bgen(tmp_path / "in.bgen", 1, 3, [2, 2]), region=region)


@pytest.mark.parametrize("is_phased", [False, True])
@pytest.mark.parametrize("ploidies", [[2, 0, 2, 1], [0, 1, 1], [2, 2, 0]])
def test_a_sample_of_ploidy_zero_is_missing(load, tmp_path, ploidies, is_phased):
    store = load(write_bgen(tmp_path / "in.bgen", 1, 1, ploidies, is_phased))
    assert stored_genotypes(store).tolist() == [[2 if ploidy else -1 for ploidy in ploidies]]


@pytest.mark.parametrize("is_phased", [False, True])
def test_a_variant_at_which_all_have_ploidy_zero_has_no_calls(load, tmp_path, is_phased):
    with pytest.raises(InputError, match="every call is absent or missing"):
        load(write_bgen(tmp_path / "in.bgen", 1, 1, [0, 0], is_phased))
