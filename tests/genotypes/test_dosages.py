"""Imputed data as hard calls, and calls that have too few reads."""

import subprocess

import numpy as np
import pytest
import zarr
from bed_reader import open_bed
from bgen import BgenReader, BgenWriter

from dscan import InputError
from tests.genotypes import writers
from tests.genotypes.oracles import fingerprint, labels
from tests.helpers import stored_calls, stored_genotypes
from tests.studies import VCF_HEADER, make_study

UNCERTAIN = "calls whose dosage is uncertain, read as missing"
TYPES = {"GT": "1 String", "DP": "1 Integer", "GQ": "1 Integer", "AD": "R Integer"}
TYPES |= {"DS": "A Float", "HDS": ". Float", "GP": "G Float"}


def vcf_text(*records):
    """Return the text of a VCF. Each record is its ALT, FORMAT and calls, between spaces."""
    lines = ["##fileformat=VCFv4.2", "##contig=<ID=1>"]
    for key, kind in TYPES.items():
        lines.append('##FORMAT=<ID={},Number={},Type={},Description="">'.format(key, *kind.split()))
    samples = [f"s{n}" for n in range(len(records[0].split()) - 2)]
    lines.append("\t".join([VCF_HEADER, *samples]))
    for at, (alt, *rest) in enumerate(map(str.split, records), 1):
        lines.append("\t".join(["1", str(at), f"v{at}", "A", alt, ".", ".", ".", *rest]))
    return "\n".join(lines) + "\n"


@pytest.fixture
def as_text_and_bcf(load, tmp_path, program):
    """Return a function that imports a VCF's text, and checks that its BCF gives the same store."""

    def import_both(text, **options):
        """Import the text and its BCF, compare the stores, and return the first."""
        bcf = tmp_path / "in.bcf"
        store = load(text, **options)
        command = [program("bcftools"), "view", "-Ob", "-o", bcf]
        subprocess.run(command, input=text.encode(), check=True)
        other = load(bcf, **options)
        assert fingerprint(other) == fingerprint(store)
        assert other.info()["notes"] == store.info()["notes"]
        return store

    return import_both


@pytest.fixture(scope="module")
def probabilities():
    """Return [variant, sample, genotype] probabilities, each on one genotype or two neighbours."""
    rng = np.random.default_rng(0)
    dosage = np.clip(rng.integers(3, size=(30, 50)) + rng.normal(0, 0.1, (30, 50)), 0, 2).round(2)
    return np.maximum(0, 1 - np.abs(dosage[..., None] - np.arange(3))).round(2)


def plink_calls(program, name, folder, *arguments):
    """Return the [variant, sample] hard calls that the PLINK of this `name` makes of its input."""
    command = [program(name), *map(str, arguments), "--make-bed", "--memory", "640"]
    subprocess.run([*command, "--out", folder / "peer"], check=True, capture_output=True)
    return np.nan_to_num(open_bed(folder / "peer.bed").read().T, nan=-1)


@pytest.mark.parametrize("threshold", [None, 0.02, 0.3])
@pytest.mark.parametrize("format", ["DS", "HDS", "GP", "pgen", "bgen", "traw", "raw"])
def test_hard_calls_are_plink_2s(
    probabilities, tmp_path, program, load, as_text_and_bcf, format, threshold
):
    dosage = probabilities @ [0, 1, 2]
    key = format if format.isupper() else "DS"
    values = {"DS": dosage[..., None], "HDS": np.stack([dosage / 2] * 2, 2), "GP": probabilities}[
        key
    ]
    calls = [" ".join(",".join(f"{x:g}" for x in call) for call in row) for row in values]
    path = tmp_path / "in.vcf"
    path.write_text(vcf_text(*(f"C {key} {row}" for row in calls)))
    read = ["--vcf", path, f"dosage={key.replace('GP', 'GP-force')}"]
    options = {"hard_call_threshold": threshold}
    if format.isupper():
        store = as_text_and_bcf(path.read_text(), **options)
    else:
        how = {"pgen": "--make-pgen", "bgen": "--export bgen-1.2 bits=16", "traw": "--export Av"}
        write = [*how.get(format, "--export A").split(), "--out", tmp_path / "made"]
        subprocess.run(
            [program("plink2"), *read, *write, "--memory", "640"], check=True, capture_output=True
        )
        store = load(tmp_path / f"made.{format}", **options)
    expected = plink_calls(
        program, "plink2", tmp_path, *read, "--hard-call-threshold", threshold or 0.1
    )
    stored = stored_genotypes(store)
    # PLINK 2's tables count REF.
    stored = np.where(stored < 0, -1, 2 - stored) if format in ("traw", "raw") else stored
    # A dosage at the threshold itself may fall on either side once a format has rounded it.
    is_clear = ~np.isclose(np.abs(dosage - dosage.round()), threshold or 0.1)
    assert np.array_equal(stored[is_clear], expected[is_clear])
    assert store.info()["notes"][UNCERTAIN] == np.sum(stored < 0) > 0
    assert f"within {threshold or 0.1} of a whole number" in str(store)


def test_a_gen_gives_the_calls_of_plink_1(probabilities, tmp_path, program, load):
    path = writers.gen(make_study(1, 30, 50), tmp_path / "in")
    writers.lines(
        path,
        [
            [1, f"v{v}", v + 1, "C", "A", *row[:, ::-1].ravel()]
            for v, row in enumerate(probabilities)
        ],
    )
    expected = plink_calls(
        program, "plink1.9", tmp_path, "--data", tmp_path / "in", "--keep-allele-order"
    )
    is_clear = probabilities.max(axis=2) != 0.9
    assert np.array_equal(stored_genotypes(load(path))[is_clear], expected[is_clear])


@pytest.mark.parametrize(
    ("record", "options", "expected", "uncertain"),
    [
        ("C DS 0.1 0.11 0.9 1.5 2 .", {}, [[0, -1, 1, -1, 2, -1]], 2),
        ("C GP 0.33,0.34,0.33 0.1,0.8,0.1 0,0,0 0.02,0.98 .", {}, [[-1, 1, -1, 2, -1]], 1),
        ("C,G DS 1,1 0,1.95 0.5,0 2,1", {}, [[1, 0, -1, -1], [1, 2, -1, -1]], 2),
        ("C,G GP 0,0,0,0,1,0 0,0,0,0.96,0,0.04", {}, [[1, 0], [1, 1]], 0),
        ("C HDS 0.98 0.02 0.5,0.5", {}, [[2, 0, 1]], 0),
        ("C GT:DS 0|1:0.6 1|1:1.98 0|0:.", {}, [[1, 2, 0]], 0),
        (
            "C GT:DS 0|1:0.6 1|1:1 0|0:. 1:0.95 1:1.9",
            {"hard_call_threshold": 0.1},
            [[-1, 1, 0, 2, 2]],
            1,
        ),
        ("C GT:AD 0/0:0,0 0/1:1,1 1/1:.", {"min_dp": 2}, [[-1, 1, 2]], 0),
        ("C GT:DP:GQ 0/0:9:5 0/1:9:20 1/1:9", {"min_gq": 20}, [[-1, 1, 2]], 0),
        (
            "C GT:DP ./.:. ./.:0 0/1:1 1/1:9",
            {"min_dp": 2, "missing_calls": "ref"},
            [[0, -1, -1, 2]],
            0,
        ),
        (
            "*,C,N GT 0/1 2/2 3/0 0/2",
            {"missing_calls": "ref", "multiallelic": "skip"},
            [[-1, 2, -1, 1]],
            0,
        ),
        ("B GT 0/1 1/1", {}, [[1, 2]], 0),
    ],
)
def test_fields_decide_calls(as_text_and_bcf, record, options, expected, uncertain):
    store = as_text_and_bcf(vcf_text(record), **options)
    assert stored_genotypes(store).tolist() == expected
    assert store.info()["notes"].get(UNCERTAIN, 0) == uncertain


def test_phase_and_ploidy_outlast_the_fields(as_text_and_bcf):
    text = vcf_text("C GT:DS 1|0:0.95 0|0:1 ./.:.", "C GT 1 0 ./.")
    calls = stored_calls(as_text_and_bcf(text, hard_call_threshold=0.1, missing_calls="ref"))
    assert calls["alt_first"][0].tolist() == calls["phased"][0].tolist() == [True, False, False]
    assert calls["haploid"].tolist() == [[False] * 3, [True] * 3]


@pytest.mark.parametrize("call", ["DS x", "DS 3", "DS 1,1", "GP 0,10,200", "GP 1"])
def test_what_is_no_dosage_is_refused(load, call):
    with pytest.raises(InputError, match=r"line 11: '.*' in column 10 is not a dosage"):
        load(vcf_text(f"C {call}"))


def test_depths_mask_as_in_vcftools(tmp_path, program, as_text_and_bcf, load):
    rng = np.random.default_rng(1)
    genotype, depth, quality = (rng.integers(top, size=(20, 30)) for top in (3, 12, 60))
    calls = (
        np.array(["0/0", "0/1", "1/1"])[genotype]
        + ":"
        + depth.astype(str)
        + ":"
        + quality.astype(str)
    )
    text = vcf_text(*(f"C GT:DP:GQ {' '.join(row)}" for row in calls))
    (tmp_path / "in.vcf").write_text(text)
    command = [program("vcftools"), "--vcf", "in.vcf", "--minDP", "3", "--minGQ", "10", "--012"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    expected = stored_genotypes(load(tmp_path / "out.012"))
    assert np.array_equal(expected, np.where((depth < 3) | (quality < 10), -1, genotype))
    assert np.array_equal(stored_genotypes(as_text_and_bcf(text, min_dp=3, min_gq=10)), expected)


def test_a_vcf_zarr_has_depths_and_dosages_too(tmp_path, load):
    study = make_study(2, 30, 20, missing=0)
    path = writers.vcz(study, tmp_path / "vcz")
    group = zarr.open_group(path)
    low = np.eye(30, 20) > 0
    group.create_array("call_DP", data=np.where(low, 0, 9))
    assert "--min-dp is given: 20" in str(load(path))
    assert np.array_equal(
        stored_genotypes(load(path, min_dp=1)), np.where(low, -1, study.genotypes)
    )
    group.create_array("call_DS", data=np.abs(study.genotypes - 0.4 * low)[..., None])
    del group["call_genotype"]
    assert np.array_equal(stored_genotypes(load(path)), np.where(low, -1, study.genotypes))


@pytest.mark.parametrize(("layout", "compression"), [(1, "zlib"), (2, None), (2, "zstd")])
def test_a_bgen_gives_its_librarys_dosages(probabilities, tmp_path, load, layout, compression):
    path = tmp_path / "in.bgen"
    names = [f"n{n}" for n in range(50)] if layout == 2 else []
    with BgenWriter(path, 50, names, compression, layout) as file:
        for v, row in enumerate(probabilities):
            file.add_variant(f"2:{v + 1}_A_C", ".", "01" if v < 9 else "NA", v + 1, ["A", "C"], row)
    with BgenReader(path) as file:
        dosage = np.array([variant.alt_dosage for variant in file])
    store = load(path, ref_allele="first")
    expected = np.where(np.abs(dosage - dosage.round()) <= 0.10003, dosage.round(), -1)
    assert np.array_equal(stored_genotypes(store), expected)
    assert (store.contigs, labels(store)[0]) == (["1", "2"], ("1", 1, "A", "C"))
    assert store.samples[0] == ("n0" if names else "1")
    assert [at for _, at, _, _ in labels(load(path, region=["1:2-3", "2:30-99"]))] == [2, 3, 30]


def test_a_bgen_keeps_phase_ploidy_and_third_alleles(tmp_path, load):
    path = tmp_path / "in.bgen"
    nan = np.nan
    with BgenWriter(path, 3, list("abc")) as file:
        haplotypes = np.array([[0, 1, 1, 0], [0.5, 0.5, 0.5, 0.5], [0, 1, nan, nan]])
        ploidy = np.array([2, 2, 1], np.uint8)
        file.add_variant("", "a", "X", 1, ["A", "C"], haplotypes, ploidy, phased=True)
        genotypes = np.array([[0, 1, 0], [1 / 3, 1 / 3, 1 / 3], [0, 1, nan]])
        file.add_variant("", "b", "X", 2, ["A", "C"], genotypes, ploidy)
        file.add_variant("", "c", "X", 3, ["A", "C", "G"], np.eye(6)[[1, 4, 5]])
    store = load(path, ref_allele="first")
    assert stored_genotypes(store).tolist() == [[1, 1, 2], [1, -1, 2], [1, 1, 0], [0, 1, 2]]
    calls = stored_calls(store)
    assert calls["alt_first"][0].tolist() == calls["phased"][0].tolist() == [True, False, False]
    assert calls["haploid"][:2].tolist() == [[False, False, True]] * 2
    store = load(path)
    assert labels(store)[2:] == [("X", 3, "G", "A"), ("X", 3, "G", "C")]
    assert stored_genotypes(store)[2:].tolist() == [[1, 0, 0], [1, 1, 0]]
