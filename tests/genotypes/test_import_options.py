"""Filters, regions, several files and resources."""

import dataclasses
import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import zarr

import dscan
from dscan import InputError
from dscan.fs import streams
from dscan.genotypes.recognition import READERS
from dscan.options.importing import FORMATS
from dscan.options.limits import VCF
from tests.genotypes import writers
from tests.genotypes.oracles import fingerprint, labels
from tests.helpers import stored_calls, stored_genotypes
from tests.studies import VCF_HEADER, make_study

MIXED = f"""##fileformat=VCFv4.2
##contig=<ID=1>
##FILTER=<ID=q10,Description="Low">
##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">
##FORMAT=<ID=PS,Number=1,Type=Integer,Description="Phase_set">
{VCF_HEADER} a b c
1 1 . A C . PASS . GT:PS 0|1:1 1/.:. ./0:.
1 2 . A C . q10 . GT 0/1 1/1 0/1/1
1 3 . A C,AT . . . GT 1|2 2 0/0
1 4 . AT A . PASS . GT:PS 0|1:. 1|1:4 0/0:.
1 5 . A <DEL> . PASS . GT 0/1 1/1 0/0
1 6 . A G . PASS . PS 1 1 1
""".replace(" ", "\t")


def part(study, variants, samples=slice(None)):
    """Return a study with only these variants and samples."""
    alleles = study.alleles[variants][:, samples]
    return dataclasses.replace(
        study, alleles=alleles, contig=study.contig[variants], position=study.position[variants]
    )


@pytest.mark.parametrize(
    ("options", "positions", "note"),
    [
        (
            {},
            [1, 2, 3, 3, 4, 5, 6],
            ("multi-allelic sites, split into one variant for each ALT", 1),
        ),
        ({"snps_only": True}, [1, 2, 3, 6], ("variants left out by --snps-only", 3)),
        ({"pass_only": True}, [1, 3, 3, 4, 5, 6], ("variants left out by --pass-only", 1)),
        (
            {"multiallelic": "skip"},
            [1, 2, 4, 5, 6],
            ("multi-allelic sites left out by --multiallelic skip", 1),
        ),
        ({"half_calls": "haploid"}, [1, 2, 3, 3, 4, 5, 6], ("half calls, read as haploid", 2)),
        (
            {"region": ["1:5-6", "1:1-1", "1:4-5"]},
            [1, 4, 5, 6],
            ("half calls, read as missing", 2),
        ),
        ({"region": "chr1:2-3"}, [2, 3, 3], ("calls of more than two alleles, read as missing", 1)),
    ],
)
def test_filters_are_counted_and_alike_in_vcf_and_bcf(
    load, tmp_path, program, options, positions, note
):
    store = load(MIXED, **options)
    bcf = tmp_path / "in.bcf"
    assert [position for _, position, _, _ in labels(store)] == positions
    assert note in store.info()["notes"].items()
    subprocess.run(
        [program("bcftools"), "view", "-Ob", "-o", bcf], input=MIXED.encode(), check=True
    )
    other = load(bcf, **options)
    assert fingerprint(other) == fingerprint(store)
    assert other.info()["notes"] == store.info()["notes"]


def test_a_kept_half_call_is_haploid(load):
    store = load(MIXED, half_calls="haploid")
    assert stored_genotypes(store)[0].tolist() == [1, 2, 0]
    assert stored_calls(store)["haploid"][0].tolist() == [False, True, True]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"region": "7"}, "no contig '7'. Choose one of: 1."),
        ({"region": "1:50-60"}, "holds no variants"),
        ({"region": "1:2-2", "pass_only": True}, r"is left \(variants left out by --pass-only: 1"),
        ({"cases": 1}, "--cases is for a Chi8 matrix"),
        ({"reference": "a"}, "--reference is for an alignment"),
        ({"format": "bcf"}, "does not start like a BCF"),
        ({"format": "bed"}, "not named like part of a bed fileset"),
        ({"format": "vcz"}, "no Zarr group"),
        ({"format": "gds"}, "--format must be one of: vcf, bcf"),
        ({"coding": "-1/0/1"}, "--coding is for a table of genotypes"),
        ({"region": ["1:1-2", "1:50-60"]}, "1:50-60 holds no variants"),
        ({"memory": "100MB"}, "Give --memory 400MB"),
        ({"snp_only": True}, "Did you mean snps_only"),
    ],
)
def test_options_that_cannot_be_met_are_refused(load, options, message):
    with pytest.raises(InputError, match=message):
        load(MIXED, **options)


def test_each_format_that_can_be_asked_for_has_a_reader():
    assert tuple(READERS) == FORMATS


def test_only_options_that_change_the_content_make_it_another_store(tmp_path):
    path = tmp_path / "in.vcf"
    path.write_text(MIXED)
    dscan.import_genotypes(path, tmp_path / "store")
    seen = []
    dscan.import_genotypes(
        [path], tmp_path / "store", format="vcf", threads=1, memory="1GB", progress=seen.append
    )
    assert not seen
    with pytest.raises(InputError, match="--overwrite"):
        dscan.import_genotypes(path, tmp_path / "store", snps_only=True)


@pytest.fixture(scope="module")
def indexed(tmp_path_factory, program):
    """Return a study of many blocks, and a folder with its indexed VCFs and BCF."""
    folder = tmp_path_factory.mktemp("indexed")
    study = make_study(8, 3000, 200, contigs=("chr1", "chr2", "chr3"))
    study.position = [30 * position for position in study.position]
    bcf = writers.bcf(study, folder / "bcf", program)
    subprocess.run([program("bcftools"), "index", bcf], check=True)
    for name, flags in [("tbi", []), ("csi", ["--csi"])]:
        packed = subprocess.check_output([program("bgzip"), "-c", folder / "bcf.vcf"])
        (folder / name).write_bytes(packed)
        subprocess.run([program("tabix"), *flags, "-p", "vcf", folder / name], check=True)
    return study, folder


@pytest.mark.parametrize("kind", ["tbi", "csi", "bcf"])
def test_an_index_spares_reading_the_rest_of_the_file(indexed, load, tmp_path, kind):
    study, folder = indexed
    path = tmp_path / "in"
    raw = bytearray((folder / kind).read_bytes())
    middle = len(raw) // 6
    raw[middle : middle + 50] = bytes(50)
    path.write_bytes(raw)
    suffix = "tbi" if kind == "tbi" else "csi"
    os.symlink(folder / f"{kind}.{suffix}", f"{path}.{suffix}")
    with pytest.raises(InputError, match="damaged"):
        load(path)
    position = np.array(study.position)
    contig = np.array(study.contig)
    for first, last in [(1000, 1999), (1400, 1400), (1234, 1800), (2990, 2999)]:
        low = position[first]
        high = position[last]
        store = load(path, region=f"{contig[first][3:]}:{low}-{high}")
        wanted = (contig == contig[first]) & (position >= low) & (position <= high)
        assert np.array_equal(stored_genotypes(store), study.genotypes[wanted])
    assert load(path, region="chr3").n_variants == 1000
    with pytest.raises(InputError, match="Choose one of: chr1, chr2, chr3"):
        load(path, region="4")
    with pytest.raises(InputError, match="holds no variants"):
        load(path, region="3:1-2")


def test_a_stale_index_is_not_believed(indexed, load, tmp_path, program):
    study = make_study(9, 90, 200, contigs=("chr1", "chr2"))
    vcf = study.write_vcf(tmp_path / "in.vcf")
    path = tmp_path / "in.gz"
    path.write_bytes(subprocess.check_output([program("bgzip"), "-c", vcf]))
    os.symlink(indexed[1] / "tbi.tbi", f"{path}.tbi")
    store = load(path, region="chr2")
    assert np.array_equal(stored_genotypes(store), study.genotypes[45:])
    assert "index is stale" in str(store)


def test_threads_change_nothing_and_progress_reaches_the_end(indexed, load, monkeypatch):
    monkeypatch.setattr(streams, "PIECE_BYTES", 50_000)
    path = indexed[1] / "tbi"
    seen = []
    on_four_threads = load(path, threads=4, progress=seen.append)
    assert fingerprint(load(path, threads=1)) == fingerprint(on_four_threads)
    done = [progress.done for progress in seen]
    assert done == sorted(done)
    assert done[0] < done[-1] == seen[-1].total == path.stat().st_size


def test_gzip_joined_to_bgzf_is_read(indexed, load):
    last = "\t".join(["chr4 1 . A C . . . GT".replace(" ", "\t"), *["0|1"] * 200]) + "\n"
    packed = (indexed[1] / "tbi").read_bytes()
    assert load(packed + streams.gzip.compress(last.encode()) + packed[-28:]).n_variants == 3001


def test_files_are_joined_with_their_samples_matched_by_name(tmp_path, load, command_output):
    study = make_study(10, contigs=("1", "2"))
    first = part(study, slice(30)).write_vcf(tmp_path / "1.vcf")
    second = study.write_vcf(tmp_path / "2.vcf")
    expected = fingerprint(load(second))
    rows = [line.split("\t") for line in second.read_text().splitlines()[2:]]
    writers.lines(second, [row[:9] + row[:8:-1] for row in rows if row[0] != "1"], "\t")
    summary = command_output(
        "import", first, second, first, "-o", tmp_path / "both", "--threads", 2
    )
    assert "files with samples in another order, matched by name: 1" in summary
    assert fingerprint(dscan.open_store(tmp_path / "both")) == expected


def test_files_of_different_formats_are_joined(tmp_path, load):
    study = make_study(11, contigs=("1", "2"), phased=False)
    bed = part(study, slice(30)).write_bed(tmp_path / "1.bed")
    vcf = part(study, slice(30, 60)).write_vcf(tmp_path / "2.vcf")
    store = load([bed, bed.with_suffix(".fam"), vcf])
    assert np.array_equal(stored_genotypes(store), study.genotypes)
    assert "45 cases" in str(store)


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (("a b", "c d"), "only 0.vcf has a, b; only 1.vcf has c, d.*bcftools merge"),
        (("a a b", "a b a"), "repeats the sample name 'a'"),
    ],
)
def test_samples_that_cannot_be_matched_are_refused(tmp_path, load, names, message):
    paths = []
    for number, samples in enumerate(map(str.split, names)):
        rows = [[VCF_HEADER, *samples], [number, *"1.AC...", "GT", *["0/1"] * len(samples)]]
        paths.append(writers.lines(tmp_path / f"{number}.vcf", rows, "\t"))
    with pytest.raises(InputError, match=message):
        load(paths)
    assert load(paths[0]).samples == names[0].split()


def test_tables_without_sample_names_are_not_matched_by_row(tmp_path, load):
    paths = [writers.gametes(make_study(seed), tmp_path / f"{seed}.txt") for seed in (1, 2)]
    with pytest.raises(InputError, match="does not name its samples"):
        load(paths)


@pytest.mark.parametrize(("format", "module"), [("bcf", "cyvcf2"), ("pgen", "pgenlib")])
def test_a_missing_extra_is_named(tmp_path, load, program, monkeypatch, format, module):
    path = getattr(writers, format)(make_study(1), tmp_path / "in", program)
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError, match=rf"pip install '.\[{format}\]'"):
        load(path)


@pytest.mark.parametrize(
    ("format", "name", "kept"),
    [("bcf", "in", -40), ("pgen", "in.pgen", -40), ("vcz", "in/call_genotype/c/1/0/0", -9)],
)
def test_a_truncated_binary_file_is_refused(tmp_path, load, program, format, name, kept):
    extra = () if format == "vcz" else (program,)
    path = getattr(writers, format)(make_study(1), tmp_path / "in", *extra)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:kept])
    with pytest.raises(InputError, match=r"damaged|truncated"):
        load(path)


@pytest.mark.parametrize("suffix", [".psam", ".pvar"])
def test_a_pgen_that_does_not_fit_its_lists_is_refused(tmp_path, load, program, suffix):
    path = writers.pgen(make_study(1), tmp_path / "in", program)
    (listed,) = tmp_path.glob(f"in{suffix}*")
    rows = [[line] for _, line in streams.numbered_lines(listed)]
    writers.lines(listed, rows[:-1])
    with pytest.raises(InputError, match="does not fit"):
        load(path)


def test_the_limits_are_refused_by_name(load, monkeypatch):
    monkeypatch.setattr("dscan.genotypes.formats.reading.MAX_SAMPLES", 2)
    for text in (MIXED, ">a\nA\n>b\nC\n>c\nC\n"):
        with pytest.raises(InputError, match="more than 2 samples"):
            load(text)
    monkeypatch.setattr("dscan.genotypes.formats.vcf.text.VCF", replace(VCF, line_bytes=1000))
    monkeypatch.setattr(streams, "PIECE_BYTES", 100)
    with pytest.raises(InputError, match="has a line of more than"):
        load("##fileformat=VCFv4.2" + "x" * 2000)


def test_many_samples_need_more_memory(load):
    text = VCF_HEADER + "\ta" * 200_000 + "\n1\t1\t.\tA\tC\t.\t.\t.\tGT" + "\t0/1" * 200_000
    with pytest.raises(InputError, match="Give --memory 430MB"):
        load(text, memory="400MB")
    assert load(text, memory="430MB").n_samples == 200_000


def test_a_short_record_cannot_fill_memory_with_its_alts(load):
    record = ["1\t1\t.", "A" * 100_000, ",".join("C" * 20_000), ".\t.\t.\tGT\t0/1"]
    with pytest.raises(InputError, match="line 2: its 20000 ALT alleles would take more than"):
        load(f"{VCF_HEADER}\ta\n" + "\t".join(record) + "\n")


@pytest.mark.parametrize(
    ("region", "expected"), [("1", [0, 1, 9]), ("1:0-0", [0]), ("1:1-5", [1]), ("2", [5])]
)
def test_an_indexed_bcf_keeps_a_record_at_position_0(tmp_path, program, region, expected):
    study = make_study(1, 4)
    study.contig = [*"1112"]
    study.position = [0, 1, 9, 5]
    vcf = study.write_vcf(tmp_path / "in.vcf")
    text = vcf.read_text()
    vcf.write_text(text.replace("#CHROM", "##contig=<ID=1>\n##contig=<ID=2>\n#CHROM"))
    for words in (["view", "-Ob", "-o", "in.bcf", "in.vcf"], ["index", "in.bcf"]):
        subprocess.run([program("bcftools"), *words], cwd=tmp_path, check=True)
    store = dscan.import_genotypes(tmp_path / "in.bcf", tmp_path / "store", region=region)
    assert zarr.open_group(store.path)["variant_position"][:].tolist() == expected
