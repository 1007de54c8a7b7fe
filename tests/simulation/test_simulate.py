import json
import os
import re
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import chisquare

import dscan
from dscan.options.simulating import SimulationOptions
from dscan.simulation import generator
from dscan.simulation.models import solve_disease_model
from tests.helpers import run, snapshot, stored_calls, stored_genotypes
from tests.simulation.drawing import drawn

EXPONENTS = {1: "000012024", 2: "011100100", 3: "001010100", 4: "010101010"}
SMALL = {"cases": 31, "controls": 40, "variants": 50}
AWKWARD = SMALL | {"missing_rate": 0.1, "planted_pairs": 3, "contigs": 3, "ld_block": 4, "seed": 5}
OUTPUTS = ["study.zarr", "study.bed", "study.vcf.gz"]


def population(model, maf, alpha, theta):
    """Return each joint genotype's frequency and penetrance."""
    genotypes = np.array([(1 - maf) ** 2, 2 * maf * (1 - maf), maf**2])
    odds = alpha * (1 + theta) ** np.array([int(e) for e in EXPONENTS[model]])
    return np.outer(genotypes, genotypes).ravel(), odds / (1 + odds)


@pytest.mark.parametrize(
    ("model", "alpha", "theta"),
    [(1, 0.0912, 1.300), (2, 0.0647, 1.640), (3, 0.0892, 1.794), (4, 0.0670, 1.601)],
)
def test_alpha_and_theta_are_the_known_ones(model, alpha, theta):
    record = generator.StudyGenerator(SimulationOptions(model=model, maf=0.2)).record()
    assert (round(record["alpha"], 4), round(record["theta"], 3)) == (alpha, theta)


@pytest.mark.parametrize("model", EXPONENTS)
@pytest.mark.parametrize(
    ("maf", "heritability", "prevalence"), [(0.1, 0.03, 0.1), (0.5, 0.2, 0.3), (0.3, 0, 0.001)]
)
def test_the_effect_gives_the_prevalence_and_heritability(model, maf, heritability, prevalence):
    effect = solve_disease_model(model, maf, heritability, prevalence)
    cells, risk = population(model, maf, effect.alpha, effect.theta)
    assert cells @ risk == pytest.approx(prevalence, rel=1e-9)
    explained = cells @ (risk - prevalence) ** 2 / (prevalence * (1 - prevalence))
    assert explained == pytest.approx(heritability, rel=1e-9)


@pytest.mark.parametrize("model", EXPONENTS)
def test_planted_pairs_follow_the_model_independently(model):
    sizes = {"cases": 100_000, "controls": 150_000, "variants": 4, "planted_pairs": 2}
    study, alleles = drawn(model=model, maf=0.3, heritability=0.05, seed=model, **sizes)
    cells, risk = population(model, 0.3, study.record()["alpha"], study.record()["theta"])
    genotypes = alleles.sum(axis=1)
    first_pair, second_pair = (3 * genotypes[a] + genotypes[b] for a, b in study.planted)
    seen = []
    for members, shares in ((study.is_case, cells * risk), (~study.is_case, cells * (1 - risk))):
        joint = np.bincount((9 * first_pair + second_pair)[members], minlength=81)
        expected = np.outer(shares, shares).ravel() / shares.sum() ** 2 * members.sum()
        assert chisquare(joint, expected).pvalue > 1e-3
        seen.append(joint.reshape(9, 9).sum(axis=1) / members.sum())
    everyone = 0.1 * seen[0] + 0.9 * seen[1]
    explained = everyone @ (0.1 * seen[0] / everyone - 0.1) ** 2 / (0.1 * 0.9)
    assert explained == pytest.approx(0.05, rel=0.06)
    assert alleles[0, 0, genotypes[0] == 1].mean() == pytest.approx(0.5, abs=0.01)


def test_null_variants_have_uniform_frequencies_and_the_missing_rate():
    study, alleles = drawn(planted_pairs=0, variants=2000, missing_rate=0.02)
    assert (study.planted, study.record()["theta"]) == ([], None)
    assert np.mean(alleles == -1) == pytest.approx(0.02, rel=0.02)
    frequencies = np.sum(alleles == 1, axis=(1, 2)) / np.sum(alleles >= 0, axis=(1, 2))
    assert np.quantile(frequencies, [0.1, 0.5, 0.9]) == pytest.approx(
        [0.095, 0.275, 0.455], abs=0.02
    )


def test_ld_fades_along_a_block_and_ends_with_it_or_its_contig():
    _, alleles = drawn(
        planted_pairs=0, variants=14, contigs=2, ld_block=5, cases=4000, controls=4000
    )
    r = np.corrcoef(alleles.reshape(14, -1))
    assert (np.diag(r, 1) > 0.5).tolist() == [bool(index % 7 % 5) for index in range(1, 14)]
    assert r[0, 1] > r[0, 2] > r[0, 4] > 0.3
    assert np.abs(r[:5, 5:]).max() < 0.05


def test_a_study_depends_on_its_seed_and_not_on_the_batches(monkeypatch):
    whole = drawn(**AWKWARD)[1]
    assert not np.array_equal(whole, drawn(**AWKWARD | {"seed": 6})[1])
    monkeypatch.setattr(generator, "batch_rows", lambda _: 3)
    np.testing.assert_array_equal(whole, drawn(**AWKWARD)[1])


def test_a_seed_keeps_its_study_from_version_to_version(tmp_path):
    store = dscan.open_store(dscan.simulate(tmp_path / "study", **AWKWARD))
    assert store.info()["fingerprint"].startswith("2b8e865871f9c2c8")


def test_the_store_holds_the_phased_alleles_and_the_record(tmp_path):
    study = dscan.simulate(tmp_path / "study.zarr", **AWKWARD)
    store = dscan.open_store(study)
    _, alleles = drawn(**AWKWARD)
    np.testing.assert_array_equal(stored_genotypes(store), alleles.sum(axis=1).clip(-1))
    calls = stored_calls(store)
    np.testing.assert_array_equal(calls["alt_first"], alleles[:, 0] > alleles[:, 1])
    np.testing.assert_array_equal(calls["phased"], calls["het"])
    assert study.planted == [(0, 49), (5, 44), (10, 39)]
    assert os.fspath(study) == study.path == store.path
    record = store.info()["source"]["simulation"]
    assert record.items() <= study.info().items()
    assert (AWKWARD | {"heritability": 0.02}).items() <= record["options"].items()
    for summary in (str(store), str(study), study._repr_html_()):
        assert "planted_a x planted_b (variants 0 and 49) and 2 more pairs" in summary


def test_bed_reader_reads_the_same_study(tmp_path):
    from bed_reader import open_bed

    study = dscan.simulate(tmp_path / "study.bed", **AWKWARD)
    truth, alleles = drawn(**AWKWARD)
    with open_bed(study.path) as bed:
        np.testing.assert_array_equal(bed.read(dtype="int8").T.clip(-1), alleles.sum(1).clip(-1))
        np.testing.assert_array_equal(bed.pheno == "2", truth.is_case)
        assert truth.is_case.sum() == 31
        assert list(bed.sid[[0, 49, 5, 44, 1]]) == [
            *("planted_a", "planted_b", "planted_a2", "planted_b2", "snp1")
        ]
        assert list(bed.chromosome) == ["1"] * 16 + ["2"] * 17 + ["3"] * 17
        assert list(bed.bp_position[15:18]) == [16_000, 1000, 2000]
    assert json.loads(Path(f"{study.path}.json").read_text())["planted"] == study.info()["planted"]


def test_cyvcf2_reads_the_same_study(tmp_path, capfd):
    from cyvcf2 import VCF

    study = dscan.simulate(tmp_path / "study.vcf.gz", **AWKWARD)
    truth, alleles = drawn(**AWKWARD)
    vcf = VCF(study.path)
    calls = np.array([record.genotypes for record in vcf])
    np.testing.assert_array_equal(calls[..., :2], alleles.transpose(0, 2, 1))
    assert calls[..., 2].all()
    assert not capfd.readouterr().err
    rows = [line.split() for line in Path(study.info()["phenotype_file"]).read_text().splitlines()]
    assert [name for name, _ in rows[1:]] == vcf.samples
    assert [status == "case" for _, status in rows[1:]] == truth.is_case.tolist()


@pytest.mark.parametrize("name", OUTPUTS)
def test_a_scan_finds_the_planted_pair(tmp_path, name):
    study = dscan.simulate(tmp_path / name, variants=200)
    hits = dscan.epistasis(study, tmp_path / "hits", pheno=study.info()["phenotype_file"])
    (best,) = hits.info()["best"]
    assert [(best["index_a"], best["index_b"])] == study.planted
    assert (best["id_a"], best["id_b"]) == ("planted_a", "planted_b")


@pytest.mark.parametrize("name", OUTPUTS)
def test_only_another_study_is_replaced_and_only_if_asked(tmp_path, name):
    def interrupt(_):
        raise KeyboardInterrupt

    dscan.simulate(tmp_path / name, **SMALL)
    before = snapshot(tmp_path)
    dscan.simulate(tmp_path / name, progress=interrupt, **SMALL)
    with pytest.raises(dscan.InputError, match="--overwrite"):
        dscan.simulate(tmp_path / name, seed=1, **SMALL)
    with pytest.raises(KeyboardInterrupt):
        dscan.simulate(tmp_path / name, seed=1, overwrite=True, progress=interrupt, **SMALL)
    assert snapshot(tmp_path) == before
    dscan.simulate(tmp_path / name, seed=1, overwrite=True, **SMALL)
    assert snapshot(tmp_path) != before


@pytest.mark.parametrize(
    ("name", "mine"),
    [("a", "a"), ("a.bed", "a.fam"), ("a.bed", "a.bed.json"), ("a.vcf.gz", "a.pheno.tsv")],
)
def test_the_users_own_files_are_never_replaced(tmp_path, name, mine):
    (tmp_path / mine).write_text("{}")
    with pytest.raises(dscan.InputError, match="will not replace"):
        dscan.simulate(tmp_path / name, overwrite=True, **SMALL)
    assert snapshot(tmp_path) == {tmp_path / mine: b"{}"}


def test_an_edited_fileset_is_not_taken_for_the_study(tmp_path):
    dscan.simulate(tmp_path / "a.bed", **SMALL)
    (tmp_path / "a.fam").write_text("edited")
    with pytest.raises(dscan.InputError, match="--overwrite"):
        dscan.simulate(tmp_path / "a.bed", **SMALL)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("a", {"model": 5}, "1, 2, 3 or 4"),
        ("a", {"planted_pairs": 501}, "--variants 1002 or more"),
        ("a", {"contigs": 23}, "from 1 to 22"),
        ("a", {"prevalence": 1}, "--prevalence must be"),
        ("a", {"cases": 10**9}, "dscan's limit"),
        ("a", {"variant": 5}, "Did you mean variants"),
        ("a.vcf", {}, ".bed or .vcf.gz"),
    ],
)
def test_bad_options_name_the_remedy_and_write_nothing(tmp_path, name, options, message):
    with pytest.raises(dscan.InputError, match=re.escape(message)):
        dscan.simulate(tmp_path / name, **options)
    assert not snapshot(tmp_path)


def test_an_impossible_heritability_names_the_limit(tmp_path):
    options = SMALL | {"model": 1, "maf": 0.01}
    with pytest.raises(dscan.InputError, match="--heritability below") as caught:
        dscan.simulate(tmp_path / "a", **options)
    # At most, all who carry both minor alleles are cases.
    carriers = (1 - 0.99**2) ** 2
    assert f"below {carriers / (1 - carriers) * 9:.3g}," in str(caught.value)
    dscan.simulate(tmp_path / "a", heritability=0.0035, **options)


def test_the_command_writes_what_the_function_does(tmp_path):
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in AWKWARD.items()]
    done = run("simulate", "-o", tmp_path / "a.bed", *flags)
    assert (done.returncode, done.stderr) == (0, "")
    assert "planted_a x planted_b" in done.stdout
    dscan.simulate(tmp_path / "b.bed", **AWKWARD)
    assert (tmp_path / "a.bed").read_bytes() == (tmp_path / "b.bed").read_bytes()
