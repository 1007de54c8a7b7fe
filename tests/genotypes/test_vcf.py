import gzip
import lzma
import subprocess

import numpy as np
import pytest
import zarr

import dscan
from dscan import InputError
from dscan.fs import streams
from tests.genotypes.oracles import assert_equals_cyvcf2
from tests.helpers import stored_genotypes
from tests.studies import VCF_HEADER, make_study


def imported(tmp_path, *records, samples="a b c"):
    """Import records like "1 5 . A C GT 0/1 ...", which lack QUAL, FILTER and INFO."""
    lines = ["\t".join([VCF_HEADER, *samples.split()])]
    for record in records:
        fields = record.split(" ")
        lines.append("\t".join([*fields[:5], ".", ".", ".", *fields[5:]]))
    (tmp_path / "in.vcf").write_text("\n".join(lines) + "\n")
    return dscan.import_genotypes(tmp_path / "in.vcf", tmp_path / "store")


@pytest.mark.parametrize("samples", [1, 7, 8, 9, 16, 17, 64, 65, 200])
def test_simulated_files_decode_as_in_cyvcf2(tmp_path, monkeypatch, samples):
    monkeypatch.setattr(streams, "PIECE_BYTES", 300)
    study = make_study(samples, 40, samples, haploid=0.02, phased=samples % 2 == 0)
    path = study.write_vcf(tmp_path / "in.vcf")
    assert_equals_cyvcf2(dscan.import_genotypes(path, tmp_path / "store"), path)


@pytest.mark.parametrize(
    "rewrite",
    [
        gzip.compress,
        lzma.compress,
        streams.zstd.compress,
        lambda text: streams.zstd.compress(text[:500]) + streams.zstd.compress(text[500:]),
        lambda text: gzip.compress(text[:500]) + gzip.compress(text[500:]),
        lambda text: text.replace(b"\n", b"\r\n"),
        lambda text: text.replace(b"\n", b"\r"),
        lambda text: text.replace(b"\n", b"\t\n\n"),
        lambda text: b"\xef\xbb\xbf" + text,
        lambda text: text.decode().encode("utf-16"),
        lambda text: text.rstrip(b"\n"),
        lambda text: text[text.index(b"#CHROM") :],
    ],
)
def test_the_way_a_file_was_saved_does_not_matter(tmp_path, rewrite):
    plain = make_study(1).write_vcf(tmp_path / "plain.vcf")
    (tmp_path / "other.txt").write_bytes(rewrite(plain.read_bytes()))
    stores = [
        dscan.import_genotypes(tmp_path / name, tmp_path / name[0])
        for name in ("plain.vcf", "other.txt")
    ]
    assert stores[0].info()["fingerprint"] == stores[1].info()["fingerprint"]


def test_awkward_calls_are_read_and_counted(tmp_path):
    store = imported(
        tmp_path,
        "1 1 . A C,<DEL> GT:DP 1/2:3 2|2 0/1:.",
        "1 2 . A C GT 0/. 0/1/1 .",
        "1 3 . A C DP 1 2 3",
        "1 4 . A C DP:GT 1:|1|0 2:1 3",
        "1 5 . A . GT 0/0 0 ",
    )
    assert stored_genotypes(store).tolist() == [
        *([1, 0, 1], [1, 2, 0], [-1, -1, -1], [-1, -1, -1], [1, 2, -1], [0, 0, -1])
    ]
    alts = zarr.open_group(store.path)["variant_allele"][:, 1]
    assert alts.tolist() == ["C", "<DEL>", "C", "C", "C", "."]
    assert list(store.info()["notes"].values()) == [1, 1, 1, 1]


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ("1 9 . A C GT 0/0 0/1", "line 3: it has 11 tab-separated columns where the header has 12"),
        ("1 9 . A C GT 0/0 0/1 0/1 1/1", "line 3: it has 13"),
        ("1 9.5 . A C GT 0/0 0/1 0/1", "line 3: POS is '9.5'"),
        ("1 99999999999999999999 . A C GT 0/0 0/1 0/1", "line 3: POS"),
        ("1 9 . A C GT 0/0 0/2 0/1", "'0/2' in column 11 names an allele that ALT does not list"),
        ("1 9 . A C GT 0/0 A/C 0/1", "'A/C' in column 11 is not a genotype"),
        ("1 9 . A C GT 0/0 0/ 0/1", "'0/' in column 11 is not a genotype"),
        ("#CHROM POS ID REF ALT FORMAT x y z", "line 3: a second header"),
    ],
)
def test_a_bad_record_is_named_by_its_line(tmp_path, record, message):
    with pytest.raises(InputError, match=message):
        imported(tmp_path, "1 1 . A C GT 0/0 0/1 1/1", record)
    assert not (tmp_path / "store").exists()


@pytest.mark.parametrize(
    ("records", "samples", "message"),
    [
        ([], "a", "has no variants"),
        (["1 1 . A C"], "", "no samples"),
        (["1 1 . A C DP 4"], "a", "no genotypes"),
        (["1 1 . A C GT 0/0/1 0/1/1/1 0/1"], "a b c", "polyploids are not supported"),
    ],
)
def test_a_file_without_usable_genotypes_is_refused(tmp_path, records, samples, message):
    with pytest.raises(InputError, match=message):
        imported(tmp_path, *records, samples=samples)


def test_a_file_cut_anywhere_inside_a_record_is_refused(tmp_path):
    text = make_study(2, 3, 9, missing=0).write_vcf(tmp_path / "whole.vcf").read_bytes()
    cuts = [text[:n] for n in range(text.rindex(b"\n", 0, -1) + 2, len(text) - 1)]
    for module, magic in ((gzip, 2), (lzma, 6), (streams.zstd, 4)):
        packed = module.compress(text)
        cuts += [packed[:n] for n in range(magic, len(packed), 17)]
    for cut in cuts:
        (tmp_path / "cut.vcf").write_bytes(cut)
        with pytest.raises(InputError, match="truncated"):
            dscan.import_genotypes(tmp_path / "cut.vcf", tmp_path / "store")
        assert not (tmp_path / "store").exists()


def test_bgzf_is_read_and_a_cut_between_its_blocks_is_noticed(tmp_path, program):
    study = make_study(3, 400)
    path = study.write_vcf(tmp_path / "in.vcf")
    packed = subprocess.check_output([program("bgzip"), "-c", path])
    path.write_bytes(packed)
    store = dscan.import_genotypes(path, tmp_path / "store")
    np.testing.assert_array_equal(stored_genotypes(store), study.genotypes)
    path.write_bytes(packed[: int.from_bytes(packed[16:18], "little") + 1])
    with pytest.raises(InputError, match="end-of-file block"):
        dscan.import_genotypes(path, tmp_path / "other")
