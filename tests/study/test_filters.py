"""Choosing samples, variants, region pairs and inputs."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import dscan
from dscan import InputError
from tests import reference
from tests.helpers import assert_hits, run
from tests.studies import make_study

LOOSE = {"epistasis": {"max_p": 0.8, "ld_width": 2}, "ld": {"min_r2": 0.02}}
every_scan = pytest.mark.parametrize("kind", LOOSE)


@pytest.fixture(autouse=True)
def small_blocks(block_size):
    block_size(16)


@pytest.fixture
def study():
    return make_study(4, 90, 120, missing=0.04, contigs=("1", "2"))


def write_part(study, path, variants=None, samples=None):
    """Write a VCF of some variants and samples, in that order and under their own names."""
    lines = study.write_vcf(path).read_text().splitlines()
    columns = [*range(9), *(9 + s for s in (range(120) if samples is None else samples))]
    chosen = [lines[2], *(lines[3 + v] for v in (range(90) if variants is None else variants))]
    path.write_text("".join("\t".join(np.array(x.split("\t"))[columns]) + "\n" for x in chosen))
    return path


@pytest.fixture
def scan(study, tmp_path):
    """Give a function that runs one kind of scan, by default on the study's VCF."""
    vcf = study.write_vcf(tmp_path / "in.vcf")
    pheno = study.write_phenotypes(tmp_path / "p.tsv")

    def run_scan(kind, source=vcf, out=None, **options):
        options = LOOSE[kind] | options | ({"pheno": pheno} if kind == "epistasis" else {})
        out = tmp_path / (out or f"out{len(list(tmp_path.iterdir()))}")
        return getattr(dscan, kind)(source, out, **options)

    return run_scan


def assert_same_hits(result, other):
    """Assert that two results have the same hits, whatever their variants' indexes."""
    ours, theirs = (
        scanned.to_arrow()
        .drop_columns(["index_a", "index_b"])
        .sort_by([(f"id_{s}", "ascending") for s in "ab"])
        for scanned in (result, other)
    )
    assert len(ours) > 5
    assert ours.to_pandas().equals(theirs.to_pandas())
    assert result.info()["pairs_tested"] == other.info()["pairs_tested"]


def listing(path, names):
    path.write_text("".join(f"{name}\n" for name in names))
    return path


@pytest.mark.parametrize(
    ("kind", "more"),
    [("epistasis", {}), ("ld", {"window_variants": 9}), ("ld", {"missing": "impute", "seed": 3})],
)
def test_filtering_in_the_scan_equals_filtering_the_file_first(study, scan, tmp_path, kind, more):
    groups = [f"s{s},{'AB'[s % 5 == 0]}" for s in range(120)]
    result = scan(
        kind,
        samples=listing(tmp_path / "keep", study.samples[10:]),
        exclude_samples=listing(tmp_path / "remove", ["s11", "s12"]),
        groups=listing(tmp_path / "groups", groups),
        group="A",
        variants=listing(tmp_path / "extract", [f"v{v}" for v in range(5, 90)]),
        exclude_variants=listing(tmp_path / "exclude", ["v20", "v21"]),
        **{"maf": 0.05, "min_mac": 15, "max_missing_rate": 0.06, "hwe": 0.1},
        **more,
    )
    samples = [s for s in range(13, 120) if s % 5]
    tested = [s for s in samples if kind == "ld" or study.status[s] == 0]
    table = result.variants()
    kept = []
    for v, calls in enumerate(study.genotypes):
        alleles = study.alleles[v, samples]
        alt = np.sum(alleles == 1)
        total = np.sum(alleles >= 0)
        hwe_p = reference.hardy_weinberg_p(*(int(np.sum(calls[tested] == g)) for g in range(3)))
        missing = np.mean(calls[samples] < 0)
        assert table.loc[v, ["frequency", "missing_rate", "hwe_p"]].tolist() == pytest.approx(
            [alt / total, missing, hwe_p]
        )
        passes = min(alt, total - alt) >= 15 and missing <= 0.06 and hwe_p >= 0.1
        if passes and v >= 5 and v not in (20, 21):
            kept.append(v)
    assert table.id[table.status.isin(["used", "marginal"])].tolist() == [f"v{v}" for v in kept]
    assert_same_hits(
        result, scan(kind, write_part(study, tmp_path / "x.vcf", kept, samples), **more)
    )

    info = result.info()
    removed = {"not_in_list": 10, "not_in_group": 22, "excluded": 2}
    assert info["samples"]["removed"].items() >= removed.items()
    counts = table.status.value_counts()
    assert info["variants"]["removed"] == counts.drop(["used", "marginal"]).to_dict()
    for words in ["5 not in the list", "2 excluded", "--max-missing-rate", "--hwe", "--maf"]:
        assert words in str(result)


def test_hwe_spares_sex_chromosomes_and_haploid_calls(tmp_path):
    study = make_study(1, 40, 200, missing=0, contigs=("1", "X"))
    study.alleles[..., 1] = study.alleles[..., 0]
    study.alleles[:10, :, 1] = -1
    table = dscan.ld(study.write_vcf(tmp_path / "in.vcf"), tmp_path / "out", hwe=0.01).variants()
    assert table.hwe_p.notna().tolist() == [False] * 10 + [True] * 10 + [False] * 20
    assert set(table.status[10:20]) == {"hwe"}


@pytest.mark.parametrize("option", ["samples", "variants", "pairs"])
def test_a_list_that_has_changed_is_another_job_and_one_that_has_moved_is_not(
    scan, tmp_path, option
):
    lines = {
        "samples": [f"s{s}" for s in range(60)],
        "variants": [f"v{v}" for v in range(60) if v != 1] + ["v1"],
        "pairs": ["1 1", "1 2"],
    }[option]
    scan("ld", out="out", **{option: listing(tmp_path / "list", lines)})
    assert scan("ld", out="out", **{option: listing(tmp_path / "moved", lines)}).complete
    with pytest.raises(InputError, match="different job"):
        scan("ld", out="out", **{option: listing(tmp_path / "list", lines[:-1])})


@pytest.mark.parametrize(
    ("options", "lines", "message"),
    [
        ({"samples": ...}, ["nobody"], "No sample is left"),
        ({"samples": ...}, "cases", "hold no controls"),
        ({"variants": ...}, ["rs1"], "names none of the variants"),
        ({"groups": ..., "group": "C"}, ["s1 A", "s2 B"], "one of: A, B"),
        ({"group": "C"}, [], "go together"),
        ({"pairs": ...}, ["1 2", "1:1-5 7:1-5"], "line 2: There is no contig '7'"),
        ({"pairs": ..., "region": "1"}, ["1 2"], "Give one"),
        ({"min_distance_kb": 1e6, "region": "1"}, [], "Lower --min-distance-kb"),
    ],
)
def test_a_choice_that_leaves_nothing_says_why(study, scan, tmp_path, options, lines, message):
    lines = np.array(study.samples)[study.status == 1] if lines == "cases" else lines
    path = listing(tmp_path / "list", lines)
    with pytest.raises(InputError, match=message):
        scan("epistasis", **{k: path if v is ... else v for k, v in options.items()})


@every_scan
def test_a_list_of_region_pairs_gives_each_pairs_own_rows(study, scan, tmp_path, kind, caplog):
    at = study.position
    first = f"1:{at[2]}-{at[30]}"
    second = f"1:{at[20]}-{at[40]}"
    regions = [(first, second), ("2", first), ("1:900000-900001", "2"), (first, first)]
    more = {"method": "genotype"} if kind == "ld" else {"marginal": "keep"}
    result = scan(kind, pairs=listing(tmp_path / "pairs", map(" ".join, regions)), **more)
    assert "see line 3" in caplog.text
    assert [(pair["a"], pair["b"]) for pair in result.info()["region_pairs"]] == regions
    hits = result.to_pandas()
    tested = 0
    for number in (0, 1, 3):
        alone = scan(kind, region=regions[number][0], region_b=regions[number][1], **more)
        of_pair = hits[hits.region_pair == number].drop(columns="region_pair")
        expected = alone.to_pandas()
        if "r2" in expected and (expected.chrom_a == expected.chrom_b).all():
            # The list's rows have a p only because another of its region pairs crosses contigs.
            of_pair = of_pair.drop(columns="p")
        pd.testing.assert_frame_equal(of_pair.reset_index(drop=True), expected)
        tested += alone.info()["pairs_tested"]
    assert result.info()["pairs_done"] == tested
    if kind == "ld":
        plan = dscan.plan(
            kind, tmp_path / "in.vcf", pairs=tmp_path / "pairs", **LOOSE[kind], **more
        )
        assert (plan.partitions.pairs.sum(), len(plan.to_dask())) == (tested, len(hits))


@pytest.mark.parametrize(
    ("kind", "more"),
    [
        ("epistasis", {"ld_width": 0, "min_distance_kb": 2}),
        ("ld", {"window_kb": 6, "min_distance_kb": 1}),
        ("ld", {"method": "ml", "missing": "impute"}),
    ],
)
def test_two_files_with_samples_in_another_order_equal_two_regions_of_one(
    study, scan, tmp_path, kind, more
):
    study.position = list(range(100, 9100, 100))
    whole = write_part(study, tmp_path / "whole.vcf", samples=range(10, 110))
    a = write_part(study, tmp_path / "a.vcf", range(25), range(110))
    b = write_part(study, tmp_path / "b.vcf", range(25, 45), range(119, 9, -1))
    b.write_text(b.read_text().replace("\n1\t", "\nchr1\t"))
    result = scan(kind, a, input_b=dscan.import_genotypes(b, tmp_path / "b.zarr"), **more)
    expected = scan(kind, whole, region="1:1-2500", region_b="1:2600-4500", **more).to_pandas()
    expected = expected.assign(index_b=expected.index_b - 25, chrom_b="chr1")
    assert len(expected) > 5
    pd.testing.assert_frame_equal(result.to_pandas(), expected, check_dtype=False)
    assert result.info()["samples"]["removed"]["not_in_every_input"] == 10


def test_two_inputs_that_cannot_be_paired_are_refused(study, scan, tmp_path):
    b = write_part(study, tmp_path / "b.vcf", range(30))
    with pytest.raises(InputError, match="--ld-width 0"):
        scan("epistasis", input_b=b)
    with pytest.raises(InputError, match="--window-kb"):
        scan("ld", input_b=b, window_variants=3)
    b.write_text(b.read_text().replace("\ts", "\tother"))
    with pytest.raises(InputError, match="no sample in common"):
        scan("ld", input_b=b)
    assert_same_hits(scan("ld", input_b=tmp_path / "in.vcf"), scan("ld"))


def test_quicklds_list_names_its_own_files(study, scan, tmp_path):
    (tmp_path / "d").mkdir()
    write_part(study, tmp_path / "d/one.vcf", range(45))
    write_part(study, tmp_path / "d/two.vcf", range(45, 90), range(119, -1, -1))
    at = study.position
    lines = [
        f"one.vcf,1,{at[20]},two.vcf,{at[50]},{at[80]}",
        f"two.vcf,1,{at[70]},two.vcf,1,{at[70]}",
    ]
    command = ["ld", "d/one.vcf", "-o", "out", "--min-r2", 0.02, "--pairs"]
    done = run(*command, listing(tmp_path / "d/list", lines), cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    regions = [f"1:1-{at[20]} 2:{at[50]}-{at[80]}", f"2:1-{at[70]} 2:1-{at[70]}"]
    expected = scan("ld", pairs=listing(tmp_path / "regions", regions))
    result = dscan.open_result(tmp_path / "out")
    assert_same_hits(result, expected)
    assert result.info()["input"]["further_paths"] == [str(tmp_path / "d/two.vcf")]
    assert [pair["input_a"] for pair in result.info()["region_pairs"]] == [0, 1]


@pytest.mark.parametrize("haploid", [0, 1])
def test_imputation_depends_on_the_seed_alone_and_follows_the_frequency(
    tmp_path, block_size, haploid
):
    study = make_study(2, 30, 4000, missing=0.3, haploid=haploid)
    store = dscan.import_genotypes(study.write_vcf(tmp_path / "in.vcf"), tmp_path / "store")

    def imputed(name, **options):
        return dscan.ld(store, tmp_path / name, min_r2=0, missing="impute", **options)

    result = imputed("first")
    hits = result.to_pandas()
    frequency = result.variants().frequency
    assert set(hits.n) == {4000 * (2 - haploid)}
    np.testing.assert_allclose(hits.freq_a, frequency[hits.index_a], atol=0.02)
    block_size(5)
    assert imputed("tiled", threads=1).to_arrow().equals(result.to_arrow())
    assert not imputed("other", seed=1).to_arrow().equals(result.to_arrow())
    # Draws are independent, so a perfect pair keeps only the LD of its called samples.
    pairwise = dscan.ld(store, tmp_path / "pairwise", min_r2=1).to_pandas()
    perfect = hits.merge(pairwise[["index_a", "index_b"]]).query("0.2 < freq_a < 0.8")
    assert len(perfect) > 0
    np.testing.assert_allclose(perfect.r, 0.49, atol=0.06)


def test_imputing_nothing_changes_nothing(tmp_path):
    study = make_study(1, missing=0)
    result = dscan.ld(study.write_vcf(tmp_path / "in.vcf"), tmp_path / "out", missing="impute")
    assert_hits(result, study, *reference.ld(study, method="haplotype"))


def test_ml_needs_no_phase_and_its_screen_loses_no_hit(study, scan, tmp_path):
    unphased = replace(study, phased=False).write_vcf(tmp_path / "unphased.vcf")
    with pytest.raises(InputError, match="--method ml"):
        scan("ld", unphased, method="haplotype")
    everything = scan("ld", method="ml", min_r2=0).to_pandas()
    for threshold in (0.05, 0.4, 1):
        hits = scan("ld", unphased, method="ml", min_r2=threshold).to_pandas()
        expected = everything[everything.r2 >= threshold].reset_index(drop=True)
        assert len(hits) > 0
        pd.testing.assert_frame_equal(hits, expected)


@every_scan
def test_each_region_pair_has_its_own_report_and_picture(scan, tmp_path, kind):
    result = scan(kind, pairs=listing(tmp_path / "pairs", ["1 2", "2 2"]))
    hits = result.to_pandas()
    result.export(tmp_path / "reports", per_pair=True)
    for number, report in enumerate(sorted((tmp_path / "reports").iterdir())):
        of_pair = hits[hits.region_pair == number]
        assert pd.read_csv(report, sep="\t").id_b.tolist() == of_pair.id_b.tolist() != []
        labels = [
            axes.get_xlabel() + axes.get_ylabel() for axes in result.plot(region_pair=number).axes
        ]
        assert ("chromosome 1" in "".join(labels)) == (number == 0)
    assert number == 1


def test_two_words_above_the_pairs_are_a_title_unless_they_are_contigs(tmp_path):
    vcf = make_study(1, contigs=("chrI", "chrII")).write_vcf(tmp_path / "in.vcf")
    pairs = listing(tmp_path / "pairs", ["My list", "chrI chrII", "chrI:900000-900001 chrII"])
    result = dscan.ld(vcf, tmp_path / "out", pairs=pairs)
    assert [pair["a"] for pair in result.info()["region_pairs"]] == ["chrI", "chrI:900000-900001"]
    with pytest.raises(InputError, match="was not scanned"):
        result.plot(region_pair=1)


def test_the_same_input_as_side_b_makes_another_job(scan, tmp_path):
    scan("ld", out="out", region="1")
    with pytest.raises(InputError, match="different job"):
        scan("ld", out="out", region="1", input_b=tmp_path / "in.vcf")
