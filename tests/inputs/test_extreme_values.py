"""Numbers out of range, NULs, deep nesting and sizes that a header only claims."""

import gzip
import json
import math
import shutil
import subprocess
import sys

import pytest

import dscan
from dscan import InputError
from dscan.analyses import COMMANDS, find_analysis
from dscan.options import declared_in
from dscan.tables.genes import read_genes
from dscan.tables.phenotypes import from_input
from tests.genotypes import writers
from tests.helpers import run
from tests.studies import VCF_HEADER, make_study

STUDY = make_study(1, contigs=("1", "2"))
LONG_NUMBER = "9" * 5000
NO_POSITIONS = ["1e30", "1e999", "inf", "1.5", "9" * 20, pytest.param(LONG_NUMBER, id="long")]
DEEP = "[" * 100_000


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    """Return the path of the study's store."""
    folder = tmp_path_factory.mktemp("study")
    STUDY.write_bed(folder / "in.bed")
    return dscan.import_genotypes(folder / "in.bed", folder / "in.zarr").path


@pytest.mark.parametrize("position", NO_POSITIONS)
@pytest.mark.parametrize(
    ("command", "option", "text"),
    [
        (dscan.clump, "stats", "CHR BP P\n1 5 0.1\n1 {} 0.1\n"),
        (dscan.ld_score, "genetic_map", "chr position cM\n1 5 0\n1 {} 1\n"),
        (dscan.ld, "variants", "chrom start end\n1 5 9\n1 5 {}\n"),
        (dscan.ld, "pairs", "#\n1:1-9 2:1-9\n1:1-{} 2:1-9\n"),
    ],
)
def test_a_side_files_position_out_of_range_is_refused_with_its_line(
    store, tmp_path, command, option, text, position
):
    file = tmp_path / "side.txt"
    file.write_text(text.format(position))
    with pytest.raises(InputError, match=r"side\.txt, line 3") as caught:
        command(store, tmp_path / "out.tsv", **{option: file})
    assert len(str(caught.value)) < 500


def test_a_position_that_would_pass_for_another_contigs_is_refused(store, tmp_path):
    file = tmp_path / "stats.txt"
    file.write_text(f"CHR BP P\n1 {2**40 + STUDY.position[-1]} 1e-9\n")
    with pytest.raises(InputError, match=r"line 2: BP is .* no whole number from 0 to 2\^40"):
        dscan.clump(store, tmp_path / "out.tsv", stats=file)


@pytest.mark.parametrize(
    ("command", "option", "others", "text", "message"),
    [
        (dscan.clump, "stats", {}, "SNP P\nv1 1e-" + "9" * 30, "line 2: P is .* no p-value"),
        (
            dscan.ld_score,
            "genetic_map",
            {"region": "1"},
            "chr position cM\n1 1 0\n1 9000000 1e30\n",
            "limit is 10,000 apart",
        ),
        (
            dscan.ld_score,
            "annotations",
            {"window_kb": 5},
            "SNP x\nv1 -1e308\n",
            "line 2: x is .* beyond",
        ),
    ],
)
def test_another_number_out_of_range_is_refused(
    store, tmp_path, command, option, others, text, message
):
    file = tmp_path / "side.txt"
    file.write_text(text)
    with pytest.raises(InputError, match=message):
        command(store, tmp_path / "out.tsv", **{option: file}, **others)


@pytest.mark.parametrize(("heading", "p"), [("LOG10P", "1.7e308"), ("P", "1e-" + "9" * 17)])
def test_a_p_below_the_limit_counts_as_zero_and_is_drawn(store, tmp_path, heading, p):
    file = tmp_path / "stats.txt"
    file.write_text(f"SNP {heading}\nv1 {p}\nv3 0.5\n")
    assert dscan.clump(store, stats=file).to_pandas().neglog10_p[0] == math.inf
    dscan.open_store(store).plot(region="1", stats=file).savefig(tmp_path / "region.png")
    assert len(dscan.clump(store, tmp_path / "clumps", stats=file, plot=tmp_path / "c.png")) == 1


@pytest.mark.parametrize("option", ["pheno", "covar"])
@pytest.mark.parametrize("unit", [1e160, -1e306])
def test_a_trait_or_covariate_beyond_the_limit_is_refused(store, tmp_path, option, unit):
    rows = [[name, number * unit] for number, name in enumerate(STUDY.samples)]
    table = writers.lines(tmp_path / "big.tsv", [["IID", "y"], *rows], "\t")
    with pytest.raises(InputError, match=r"big\.tsv, line 3: y is .* limit of 1e\+100"):
        dscan.epistasis(store, tmp_path / "hits", **{option: table})


def test_a_trait_beyond_the_limit_is_refused_in_a_fam():
    with pytest.raises(InputError, match=r"\.fam holds '1e160', .* limit of 1e\+100"):
        from_input([f"{number}e160" for number in range(10)], None)


def test_a_range_may_end_beyond_the_last_position(store, tmp_path):
    file = tmp_path / "ranges.txt"
    file.write_text(f"1 1 {10**15}\n")
    whole = dscan.ld(store, tmp_path / "whole", region="1").info()["pairs_tested"]
    for number, options in enumerate([{"variants": file}, {"region": f"1:1-{10**15}"}]):
        result = dscan.ld(store, tmp_path / f"ld{number}", **options)
        assert result.info()["pairs_tested"] == whole


@pytest.mark.parametrize(
    "line",
    ["1\t5\t1e30", "1\t.\tgene\t5\t1e15\t.\t+\t.\tID=a", "1 5 90 a 0 + 5 90 0 1 {} 0"],
)
def test_a_gene_out_of_range_is_refused(tmp_path, line):
    file = tmp_path / "genes.txt"
    file.write_text(line.format(LONG_NUMBER))
    with pytest.raises(InputError, match=r"genes\.txt, line 1: .* 2\^40"):
        read_genes(file, "1", 1, 100)


@pytest.mark.parametrize("position", NO_POSITIONS)
@pytest.mark.parametrize(
    "write", [writers.tped, writers.gen, writers.hapmap, writers.traw, type(STUDY).write_vcf]
)
def test_a_genotype_files_position_out_of_range_is_refused(load, tmp_path, write, position):
    study = make_study(1)
    study.position = [*study.position[:2], position, *study.position[3:]]
    with pytest.raises(InputError, match=r"line \d: .*(position|POS)") as caught:
        load(write(study, tmp_path / "in"))
    assert len(str(caught.value)) < 500


def test_a_contig_may_be_named_by_any_number(load):
    store = load(f"{VCF_HEADER}\ta\n{LONG_NUMBER}\t5\t.\tA\tC\t.\t.\t.\tGT\t0/1\n")
    assert store.contigs == [LONG_NUMBER]


@pytest.mark.parametrize("sizes", [f"{10**12} 4", f"2 {10**30}", f"{LONG_NUMBER} 4"], ids=len)
def test_phylips_sizes_are_not_believed_beyond_the_limits(load, sizes):
    with pytest.raises(InputError, match=r"above 2\^40|more than 10,000,000 samples"):
        load(f"{sizes}\na ACGT\nb ACGA\n")


def nested(depth):
    """Return an empty list inside `depth` lists."""
    value = []
    for _ in range(depth):
        value = [value]
    return value


@pytest.mark.parametrize("value", [10**400, 10**5000, "a\0b", ["~\0"], nested(5000)], ids=type)
def test_no_option_crashes_on_a_value_that_python_cannot_convert(value):
    classes = [find_analysis(name).options_class for name in COMMANDS]
    for options in classes:
        for declared in declared_in(options):
            if value == 10**400 and declared.metadata["kind"].type is str:
                continue  # It may be a name.
            with pytest.raises(InputError, match=declared.name.replace("_", "-")) as caught:
                options(**{declared.name: value})
            assert len(str(caught.value)) < 500


@pytest.mark.parametrize(
    "options",
    [{"region": f"1:1-{LONG_NUMBER}"}, {"memory": f"{LONG_NUMBER}GB"}, {"gpus": LONG_NUMBER}],
)
def test_a_long_number_inside_text_is_refused(store, tmp_path, options):
    with pytest.raises(InputError, match=r"999\.\.\.999"):
        dscan.ld(store, tmp_path / "ld", **options)


def test_the_command_line_quotes_only_an_excerpt_of_a_long_number(store, tmp_path):
    done = run("epistasis", store, "-o", tmp_path / "hits", "--top", LONG_NUMBER)
    assert done.returncode == 2
    assert "--top" in done.stderr
    assert len(done.stderr) < 500


@pytest.mark.parametrize("path", ["a\0b", "~\0", "a" * 5000], ids=len)
def test_a_path_that_no_file_can_have_is_refused(store, tmp_path, path):
    for call in (
        lambda: dscan.ld(path, tmp_path / "ld"),
        lambda: dscan.ld(store, path),
        lambda: dscan.import_genotypes(path, tmp_path / "store"),
        lambda: dscan.open_result(path),
        lambda: dscan.simulate(path),
        lambda: dscan.submit(path),
    ):
        with pytest.raises(InputError, match="holds a NUL or is too long"):
            call()


def test_deep_json_is_refused_wherever_users_give_it(store, tmp_path):
    scheduler = tmp_path / "scheduler.json"
    scheduler.write_text(DEEP)
    with pytest.raises(InputError, match=r"scheduler\.json, line 1: .* more than 100 deep"):
        dscan.ld(store, tmp_path / "ld", scheduler_file=scheduler)

    copy = shutil.copytree(store, tmp_path / "copy.zarr")
    (copy / "zarr.json").write_text(DEEP)
    with pytest.raises(InputError, match=r"zarr\.json is missing or damaged"):
        dscan.open_store(copy)

    (tmp_path / "study.bed.json").write_text(DEEP)
    with pytest.raises(InputError, match=r"study\.bed\.json exists and is not from"):
        dscan.simulate(tmp_path / "study.bed", variants=10)


def with_chunks(*shape):
    return {"chunk_grid": {"name": "regular", "configuration": {"chunk_shape": shape}}}


@pytest.mark.parametrize(
    ("array", "change", "message"),
    [
        ("call_genotype", {"shape": [60, 10**12, 2]}, "more than 10,000,000 samples"),
        ("call_genotype", {"shape": [10**30, 90, 2]}, "more than 4,000,000,000 rows"),
        ("call_genotype", {"shape": [60, 90, 10**9]}, "values for one variant or call"),
        ("call_genotype", with_chunks(10**12, 90, 2), "larger than 4 GiB"),
        ("call_genotype", with_chunks(0, 90, 2), "are empty or larger|is damaged"),
        ("call_genotype", {"shape": [1e999, 90, 2]}, "is damaged"),
        ("call_genotype", {"fill_value": 10**400}, "is damaged"),
        ("contig_id", {"shape": [10**12]}, "more than 20,000,000 rows"),
        ("variant_allele", {"shape": [60, 10**12]}, "values for one variant or call"),
        ("variant_id", {"attributes": {"a": nested(200)}}, "more than 100 deep"),
    ],
)
def test_a_vcf_zarrs_metadata_are_not_believed_beyond_the_limits(
    load, tmp_path, array, change, message
):
    folder = writers.vcz(STUDY, tmp_path / "in.vcz")
    metadata = folder / array / "zarr.json"
    metadata.write_text(json.dumps(json.loads(metadata.read_text()) | change))
    archive = shutil.make_archive(folder, "zip", folder)
    for path in (folder, tmp_path / archive):
        with pytest.raises(InputError, match=message):
            load(path)


# Sets every four bytes in turn to their highest value. Only an InputError may come of it.
_CLAIMS = """
import resource, shutil, sys
from pathlib import Path
import dscan, psutil

path, output = map(Path, sys.argv[1:3])
dscan.import_genotypes(path, output, threads=1)
room = psutil.Process().memory_info().vms + 500_000_000
resource.setrlimit(resource.RLIMIT_AS, (room, room))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
content = path.read_bytes()
for offset in range(int(sys.argv[3])):
    shutil.rmtree(output, ignore_errors=True)
    path.write_bytes(content[:offset] + b"\\xff" * 4 + content[offset + 4 :])
    try:
        dscan.import_genotypes(path, output, threads=1)
    except dscan.InputError as error:
        print(error)
"""


def test_no_size_that_a_bgen_claims_is_allocated(tmp_path):
    path = writers.bgen(STUDY, tmp_path / "in")
    command = [sys.executable, "-c", _CLAIMS, path, tmp_path / "store", "64"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "damaged at variant 1 (its block claims 4.29 GB, and the limit is" in done.stdout


@pytest.mark.parametrize("damage", ["bin", "span", "contigs", "bomb"])
def test_an_index_with_impossible_numbers_is_ignored(load, tmp_path, program, damage):
    path = writers.bcf(STUDY, tmp_path / "in.bcf", program)
    subprocess.run([program("bcftools"), "index", path], check=True)
    index = tmp_path / "in.bcf.csi"
    content = bytearray(gzip.decompress(index.read_bytes()))
    # The highest bytes of the first bin's number and offset, and of the number of contigs.
    offset = {"bin": 27, "span": 47, "contigs": 19}.get(damage)
    if offset:
        content[offset] = 0xFF
    padding = gzip.compress(bytes(1 << 20)) * 4000 if damage == "bomb" else b""
    index.write_bytes(gzip.compress(content) + padding)
    store = load(path, region="1")
    assert store.n_variants == STUDY.contig.count("1")
    assert "index is stale or damaged" in str(store)
