"""Every input is refused beyond its limits: by name, briefly, and in little memory and time."""

import gzip
import subprocess
import sys
from dataclasses import replace

import pytest

import dscan
from dscan import InputError
from dscan.fs import streams
from dscan.genotypes.formats.matrices import finding
from dscan.genotypes.formats.matrices.table import RowSplitter
from dscan.genotypes.recognition import recognise
from dscan.options import ImportOptions, limits
from dscan.tables import lists, variant_lists
from tests.genotypes import writers
from tests.helpers import DSCAN
from tests.studies import VCF_HEADER, make_study

MIB = 1 << 20
WIDE_ROW = b"a" + b" 1" * 70_000 + b"\n"
STUDY = make_study(1, contigs=("1", "2"))


def repeated(path, unit, times, head=b""):
    """Write a small gzip of `head` and about `times` copies of `unit`."""
    at_once = max(1, min(times, MIB // len(unit)))
    members = -(-times // at_once)
    path.write_bytes(gzip.compress(head) + gzip.compress(unit * at_once) * members)
    return path


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    """Return the path of the study's store."""
    folder = tmp_path_factory.mktemp("study")
    STUDY.write_bed(folder / "in.bed")
    return dscan.import_genotypes(folder / "in.bed", folder / "in.zarr").path


# A child inherits the peak memory of its parent, so a small process starts dscan and reports it.
_MEASURED = """
import resource, subprocess, sys
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
status = subprocess.run(sys.argv[1:]).returncode
print(status, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 1024)
"""


@pytest.mark.parametrize(
    ("command", "head", "unit", "times", "message"),
    [
        ("clump {store} --stats {file}", b"", b"x", 300 * MIB, "more than 16 MiB (line 1)"),
        ("epistasis {store} --covar {file}", b"IID x\n", b"a 1\n", 9 * 10**6, "3,000,000 lines"),
        ("ld {store} --variants {file}", b"", b"a\n", 9 * 10**7, "10,000,000 lines"),
        ("epistasis {store} --covar {file}", b"IID", b"\tx", 100_000, "80,000 columns (line 1)"),
        ("clump {store} --stats {file}", b"SNP", b"\tx", 100_000, "80,000 columns (line 1)"),
        ("epistasis {store} --covar {file}", b"", WIDE_ROW, 2000, "more than 5,000 covariates"),
        ("import {file}", b"", b"x", 300 * MIB, "neither a VCF nor"),
        ("import {file}", b"##fileformat=VCFv4.2\n", b"x", 2000 * MIB, "more than 1 GiB (line 2)"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_compressed_bomb_is_refused_under_caps_on_memory_and_time(
    store, tmp_path, command, head, unit, times, message
):
    file = repeated(tmp_path / "bomb.gz", unit, times, head)
    words = [word.format(store=store, file=file) for word in command.split()]
    words += ["--threads", "1", "-q", "-o", tmp_path / "out"]
    done = subprocess.run(
        [sys.executable, "-c", _MEASURED, DSCAN, *words], capture_output=True, text=True
    )
    status, peak_megabytes = map(int, done.stdout.split())
    assert status == 2, done.stderr
    assert f"{file} " in done.stderr
    assert message in done.stderr
    assert len(done.stderr) < 500
    assert peak_megabytes < 300


def plot_region(store, output, **options):
    dscan.open_store(store).plot(region="1", **options)


@pytest.mark.parametrize(
    ("command", "option", "others", "kind"),
    [
        (dscan.epistasis, "pheno", {}, limits.SAMPLE_TABLE),
        (dscan.epistasis, "pheno", {"pheno_in_order": True}, limits.SAMPLE_TABLE),
        (dscan.epistasis, "covar", {}, limits.SAMPLE_TABLE),
        (dscan.epistasis, "strata", {"permutations": 20}, limits.SAMPLE_TABLE),
        (dscan.ld, "groups", {"group": "a"}, limits.SAMPLE_TABLE),
        (dscan.ld, "samples", {}, limits.SAMPLE_LIST),
        (dscan.ld, "exclude_samples", {}, limits.SAMPLE_LIST),
        (dscan.ld, "variants", {}, limits.VARIANT_LIST),
        (dscan.ld, "exclude_variants", {}, limits.VARIANT_LIST),
        (dscan.ld, "set_a", {}, limits.VARIANT_LIST),
        (dscan.ld, "pairs", {}, limits.PAIR_LIST),
        (dscan.ld, "variant_pairs", {}, limits.PAIR_LIST),
        (dscan.clump, "stats", {}, limits.VARIANT_TABLE),
        (dscan.ld_matrix, "stats", {}, limits.VARIANT_TABLE),
        (dscan.ld_score, "genetic_map", {}, limits.VARIANT_TABLE),
        (dscan.ld_score, "annotations", {"window_kb": 5}, limits.VARIANT_TABLE),
        (plot_region, "stats", {}, limits.VARIANT_TABLE),
        (plot_region, "blocks", {}, limits.VARIANT_TABLE),
        (plot_region, "genes", {}, limits.GENES),
    ],
)
def test_each_option_that_reads_a_file_has_the_limits_of_its_kind(
    store, tmp_path, command, option, others, kind
):
    file = repeated(tmp_path / "wide.gz", b"x", kind.line_bytes + 1)
    message = f"wide.gz has a line of more than 16 MiB .* for {kind.kind}"
    with pytest.raises(InputError, match=message):
        command(store, tmp_path / "out.tsv", **{option: str(file)}, **others)


def write_bed(study, path):
    study.write_bed(path.with_suffix(".bed"))
    return path.with_suffix(".bed")


@pytest.mark.parametrize(
    ("write", "suffix", "kind"),
    [
        (write_bed, ".fam", limits.FILESET_SAMPLES),
        (write_bed, ".bim", limits.FILESET_VARIANTS),
        (writers.pgen, ".psam", limits.FILESET_SAMPLES),
        (writers.pgen, ".pvar.zst", limits.FILESET_VARIANTS),
        (writers.ped, ".map", limits.FILESET_VARIANTS),
        (writers.tped, ".tfam", limits.FILESET_SAMPLES),
        (writers.gen, ".sample", limits.FILESET_SAMPLES),
        (writers.vcftools_012, ".012.indv", limits.FILESET_SAMPLES),
        (writers.vcftools_012, ".012.pos", limits.FILESET_VARIANTS),
    ],
)
def test_the_files_beside_genotypes_have_limits(load, tmp_path, program, write, suffix, kind):
    tools = [program] if write is writers.pgen else []
    path = write(STUDY, tmp_path / "in", *tools)
    repeated(tmp_path / f"in{suffix}", b"a ", kind.columns + 1)
    with pytest.raises(InputError, match=f"in{suffix} has a line of more .* for {kind.kind}"):
        load(path)


@pytest.mark.parametrize(
    ("head", "unit", "times", "message"),
    [
        (b"", b"\n", 10**8, "100,000 blank lines or comments"),
        (b"id,rs1,rs2\n", b",,\n", 10**8, "100,000 blank lines or comments"),
        (b"id rs1 rs2\n", b"# a remark\n", 10**8, "100,000 blank lines or comments"),
        (b"##fileformat=VCFv4.2\n", b"#\n", 10**8, "20,000,000 blank lines or comments"),
        (b"", b">a\nA\n", 10**8, "30,000,000 lines"),
    ],
)
def test_a_flood_of_lines_is_refused_as_genotypes(load, tmp_path, head, unit, times, message):
    file = repeated(tmp_path / "flood.gz", unit, times, head)
    with pytest.raises(InputError, match=message):
        load(file, format=None if head or unit.strip() else "boost")


def test_a_compressed_bed_is_not_inflated_beyond_its_size(load, tmp_path):
    path = write_bed(STUDY, tmp_path / "in")
    for order in (b"\0", b"\1"):
        repeated(path, b"\0", 10**10, head=b"\x6c\x1b" + order)
        with pytest.raises(InputError, match=r"has at least [0-9,]{9} bytes"):
            load(path)


SMALL = replace(
    limits.SAMPLE_TABLE, line_bytes=40, lines=50, columns=5, filler_lines=20, total_bytes=300
)


@pytest.mark.parametrize("piece_bytes", [7, MIB])
@pytest.mark.parametrize(
    ("within", "beyond", "message"),
    [
        ("a\n" + "x" * 40 + "\nb\n", "a\n" + "x" * 41 + "\nb\n", r"a line of more .*\(line 2\)"),
        ("a\n" + "x" * 40, "a\n" + "x" * 41, r"a line of more .*\(line 2\)"),
        ("a\n" * 50, "a\n" * 50 + "a", "more than 50 lines"),
        ("a\r" * 50, "a\r" * 51, "more than 50 lines"),
        ("a\n1,2,3,4,5\n", "a\n1,2,3,4,5,6\n", r"5 columns \(line 2\)"),
        ("1,5;2,5;3,5;4,5;5,5", ";;;;;1", "5 columns"),
        ("a b c d e f\tg, h", "a\t" * 5, "5 columns"),
        ("1    2    3    4    5", "1 2 3 4 5 6", "5 columns"),
        ("#\n\n" * 10 + "a\n", "#\n\n" * 15 + "a\n", "20 blank lines or comments"),
        (("x" * 29 + "\n") * 10, ("x" * 29 + "\n") * 11, "of text"),
    ],
)
def test_a_limit_is_met_exactly(tmp_path, monkeypatch, piece_bytes, within, beyond, message):
    monkeypatch.setattr(streams, "PIECE_BYTES", piece_bytes)
    path = tmp_path / "table"
    path.write_bytes(within.encode())
    streams.check_limits(path, SMALL)
    path.write_bytes(beyond.encode())
    with pytest.raises(InputError, match=message):
        streams.check_limits(path, SMALL)


@pytest.mark.parametrize("row", ["1\t2\t3\n", "1   2   3\n", "a\t1,2,3\n"])
def test_the_limit_on_cells_is_met_exactly(tmp_path, row):
    path = tmp_path / "table"
    path.write_text(row * 10)
    streams.check_limits(path, replace(SMALL, cells=30))
    with pytest.raises(InputError, match="more than 29 cells"):
        streams.check_limits(path, replace(SMALL, cells=29))


@pytest.mark.parametrize("separator", ["\n", " "])
def test_a_list_of_a_whole_study_is_never_too_long(store, tmp_path, monkeypatch, separator):
    monkeypatch.setattr(
        variant_lists, "VARIANT_LIST", replace(SMALL, columns=None, total_bytes=None)
    )
    monkeypatch.setattr(lists._SampleList, "limits", replace(SMALL, columns=None, total_bytes=None))
    variants = tmp_path / "variants"
    variants.write_text(separator.join(f"v{n}" for n in range(60)))
    samples = tmp_path / "samples"
    samples.write_text(separator.join(STUDY.samples))
    listed = dscan.ld(store, tmp_path / "listed", variants=variants, samples=samples)
    assert listed.info()["pairs_tested"] == dscan.ld(store, tmp_path / "all").info()["pairs_tested"]
    variants.write_text("v1\n" * 121)
    with pytest.raises(InputError, match="more than 120 lines"):
        dscan.ld(store, tmp_path / "longer", variants=variants)


def test_a_spreadsheets_empty_columns_are_no_covariates(store, tmp_path):
    rows = [["IID", "age"], *([name, number] for number, name in enumerate(STUDY.samples))]
    table = writers.lines(tmp_path / "sheet.csv", [row + [""] * 6000 for row in rows], ",")
    hits = dscan.epistasis(store, tmp_path / "hits", covar=table, top=1)
    assert hits.info()["complete"]


@pytest.mark.parametrize(("head", "unit"), [(b"0 1 2\n", b"x"), (b"", b"x "), (b"#", b"x,")])
def test_a_long_line_that_holds_no_genotypes_is_never_split(
    load, tmp_path, monkeypatch, head, unit
):
    monkeypatch.delattr(RowSplitter, "cells")
    with pytest.raises(InputError, match="neither a VCF nor"):
        load(repeated(tmp_path / "long.gz", unit, 3 * MIB, head))


@pytest.mark.parametrize(
    ("header", "row", "cases", "format"),
    [
        ("", "012" * 40, 1, "chi8"),
        ("", "AG" * 60, 1, "chi8"),
        ("A/G" * 60, "AG" * 60, 1, "chi8"),
        ("", "0 1 2 " * 40, None, "boost"),
        ("id," + "x," * 120, "sample," + "AG,NA," * 60, None, "table"),
    ],
    ids=["digits", "letters", "alleles", "boost", "table"],
)
def test_long_rows_of_genotypes_are_recognised(tmp_path, monkeypatch, header, row, cases, format):
    monkeypatch.setattr(finding, "START_BYTES", 50)
    monkeypatch.setattr(streams, "PIECE_BYTES", 16)
    path = tmp_path / "long.txt"
    path.write_text(f"{header}\n{row}\n{row}\n")
    assert recognise(path, ImportOptions(cases=cases)).format == format


def test_a_very_long_line_within_the_limit_is_read_whole(load):
    record = "1\t5\t.\tA\tC\t.\t.\t" + "x" * 40 * MIB + "\tGT\t0/1"
    assert load(f"{VCF_HEADER}\ta\n{record}\n{record}").n_variants == 2


def test_one_column_of_a_biobanks_table_is_read_but_not_all_as_covariates(store, tmp_path):
    header = ["IID", *(f"Field {n} | Instance 0" for n in range(35_000))]
    rows = [[name, number % 2, *[""] * 34_999] for number, name in enumerate(STUDY.samples[:12])]
    table = writers.lines(tmp_path / "wide.tsv", [header, *rows], "\t")
    hits = dscan.epistasis(store, tmp_path / "hits", pheno=table, pheno_name=header[1], top=1)
    assert hits.info()["samples"]["cases"] == 6
    with pytest.raises(InputError, match="gives more than 5,000 covariates"):
        dscan.epistasis(store, tmp_path / "adjusted", covar=table)


def test_rows_that_end_in_cr_are_not_taken_for_one_wide_line(store, tmp_path):
    others = "".join(f"other{n},1,a,b\r" for n in range(30_000))
    studied = "".join(f"{name},{number % 2},a,b\r" for number, name in enumerate(STUDY.samples))
    table = tmp_path / "mac.csv"
    table.write_bytes(f'IID,ill,"two\nlines",x\r{studied}{others}'.encode())
    hits = dscan.epistasis(store, tmp_path / "hits", pheno=table, pheno_name="ill", top=1)
    assert hits.info()["samples"]["cases"] == len(STUDY.samples) // 2


@pytest.mark.parametrize(
    ("command", "option", "text"),
    [
        (dscan.clump, "stats", "{long}\tother\n1\t2\n"),
        (dscan.clump, "stats", "SNP\tP\t{long}\nv1\t{long}\t1\n"),
        (dscan.epistasis, "covar", "IID\t{long}\ns0\t1\ns1\t2\ns2\t{long}\n"),
        (dscan.ld, "pairs", "{long}:1-5\t1:1-5\n"),
        (dscan.ld, "variant_pairs", "{long}\t{long}\n"),
    ],
)
def test_an_error_quotes_only_an_excerpt(store, tmp_path, command, option, text):
    file = tmp_path / "side.txt"
    file.write_text(text.format(long="1" * 100_000 + "x"))
    with pytest.raises(InputError) as caught:
        command(store, tmp_path / "out.tsv", **{option: file})
    assert "111...111" in str(caught.value)
    assert len(str(caught.value)) < 700
