"""Series, DataFrames, arrays, dicts and lists in place of files."""

import pickle
import shutil

import numpy as np
import pandas as pd
import pytest
import xarray

import dscan
from dscan import InputError
from dscan.tables.in_memory import with_frames
from tests.studies import make_study

EVERY_PAIR = {"max_p": 1, "marginal": "keep", "ld_width": 0}


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    return dscan.import_genotypes(make_study(1, 20, 120).write_vcf(folder / "in.vcf"), folder / "s")


@pytest.fixture(scope="module")
def traits(store):
    rng = np.random.default_rng(0)
    count = store.n_samples
    columns = {"height": rng.normal(170, 9, count), "age": rng.integers(20, 80, count)}
    columns |= {"centre": rng.choice(["Leeds, UK", "Lund"], count), "ill": rng.random(count) < 0.5}
    return pd.DataFrame(columns, store.samples)


def test_every_form_of_a_trait_is_the_same_job(store, traits, tmp_path):
    traits.to_csv(tmp_path / "traits.csv", index_label="IID")
    first = dscan.epistasis(
        store, tmp_path / "out", pheno=tmp_path / "traits.csv", pheno_name="height", **EVERY_PAIR
    )
    height = traits.height
    parts = {*(tmp_path / "out").glob("*.parquet")}
    for given in [
        {"pheno": height.sample(frac=1, random_state=0)},
        {"pheno": height.to_dict()},
        {"pheno": height.to_numpy()},
        {"pheno": height.tolist()},
        {"pheno": traits, "pheno_name": "height"},
        {"pheno": traits[::-1].reset_index(names="IID"), "pheno_name": "height"},
    ]:
        again = dscan.epistasis(store, tmp_path / "out", **given, **EVERY_PAIR)
        assert again.to_pandas().equals(first.to_pandas())
        assert {*(tmp_path / "out").glob("*.parquet")} == parts
    with pytest.raises(InputError, match="--overwrite"):
        dscan.epistasis(store, tmp_path / "out", pheno=height[::-1].to_numpy(), **EVERY_PAIR)


def test_covariates_and_status_are_matched_by_their_index(store, traits, tmp_path):
    traits.to_csv(file := tmp_path / "traits.csv", index_label="IID")
    named = {"pheno": file, "pheno_name": "ill", "covar": file, "covar_name": "age,centre"}
    expected = dscan.epistasis(store, **named, **EVERY_PAIR).to_pandas()
    from_frames = dscan.epistasis(
        store, pheno=traits.ill, covar=traits[["age", "centre"]][::-1], **EVERY_PAIR
    )
    pd.testing.assert_frame_equal(from_frames.to_pandas(), expected)


def test_lists_masks_and_groups_choose_samples_and_variants(store, traits):
    names = traits.index[traits.age > 50]
    is_old = traits.age > 50
    expected = store.genotypes()[[2, 5]][:, is_old]
    ids = store.variants().id[[2, 5]]
    for given in [
        {"samples": names, "variants": ids},
        {"samples": set(names), "variants": ids.tolist()},
        {"samples": is_old[::-1], "variants": ids.to_numpy()},
        {"samples": is_old.to_numpy(), "variants": store.variants().loc[[2, 5]]},
        {"exclude_samples": ~is_old, "variants": tuple(ids)},
        {"groups": is_old.map({True: "old", False: "young"}), "group": "old", "variants": ids},
        {"groups": {"old": [*names]}, "group": "old", "variants": ids},
    ]:
        np.testing.assert_array_equal(store.genotypes(**given), expected)


def test_statistics_may_be_a_series(store):
    p = pd.Series(0.5, store.variants().id).mask(lambda series: series.index == "v7", 1e-9)
    assert dscan.clump(store, stats=p).to_pandas().SNP.tolist() == ["v7"]


@pytest.mark.parametrize(
    ("pheno", "words"),
    [(np.arange(7.0), "7 rows"), (pd.Series([1.0, 2], [*"xy"]), "pheno"), (object(), "a Series")],
)
def test_what_cannot_be_matched_is_refused_without_a_temporary_path(store, pheno, words):
    with pytest.raises(InputError, match=words) as caught:
        dscan.epistasis(store, pheno=pheno)
    assert "dscan-" not in str(caught.value)


def test_without_an_output_nothing_is_written_here(store, traits, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    hits = dscan.epistasis(store, pheno=traits.ill, top=5, ld_width=0)
    assert len(dscan.refine(hits, covar=traits.age).to_pandas()) == 5
    assert not [*tmp_path.iterdir()]


def test_row_numbers_are_never_taken_for_names(tmp_path):
    genotypes = np.random.default_rng(0).binomial(2, 0.5, (4, 60))
    store = dscan.from_array(genotypes, tmp_path / "in")
    trait = pd.Series(np.random.default_rng(1).normal(size=60))

    def p(pheno):
        return dscan.epistasis(store, pheno=pheno, **EVERY_PAIR).to_pandas().p.tolist()

    for changed in (trait[1:], trait.sort_values(), trait.drop(7)):
        with pytest.raises(InputError, match="rename_axis"):
            p(changed)
        with pytest.raises(InputError, match="rename_axis"):
            store.genotypes(samples=changed > 0)
    named = trait.set_axis(range(1, 61))[::-1]
    labelled = xarray.DataArray(named.values, {"sample_id": ("samples", named.index)}, "samples")
    for same in (
        named.rename_axis("IID"),
        named.to_dict(),
        xarray.DataArray(trait.values),
        labelled,
    ):
        assert p(same) == p(trait)


def test_masks_and_tables_of_variants(store, traits):
    assert store.genotypes(samples=traits[["ill"]]).shape[1] == traits.ill.sum()
    variants = store.variants()
    with pytest.raises(InputError, match=r"store.variants\(\)\[mask\]"):
        store.variants(variants=variants.pos < 3000)
    result = dscan.ld(store, min_r2=0)
    expected = result.to_pandas().query("id_a == 'v0'").id_b.tolist()
    assert result.filter(variant=variants[:1]).to_pandas().id_b.tolist() == expected != []
    assert "v0" in str(store.plot(stats=pd.Series(0.5, variants.id, name="height")).findobj())


def test_a_report_does_not_name_temporary_files(store, traits, tmp_path):
    hits = dscan.epistasis(store, pheno=traits.ill.to_numpy(), top=3, ld_width=0)
    dscan.report(hits, tmp_path / "page.html")
    command = (tmp_path / "page.html").read_text().partition('id="command">')[2].partition("<")[0]
    assert "-o SAVED/epistasis" in command
    assert "--pheno=SAVED/pheno" in command
    assert "--pheno-in-order" in command


def test_no_table_is_written_or_pickled(store, traits, tmp_path, monkeypatch):
    monkeypatch.setattr(pd.DataFrame, "to_csv", None)
    given = {"pheno": traits, "pheno_name": "height", "covar": traits, "samples": traits.index[1:]}
    hits = dscan.epistasis(store, tmp_path / "hits", **given, condition=["v1"], **EVERY_PAIR)
    assert hits.info()["samples"]["used"] == len(traits) - 1
    stored = b"".join(path.read_bytes() for path in (tmp_path / "hits").rglob("*.json"))
    assert b"unsaved" in stored
    assert repr(traits.height.iloc[1].item()).encode() not in stored
    assert len(pickle.dumps(with_frames(given)["pheno"])) < 100
    shutil.rmtree(tmp_path / "hits.private")
    with pytest.raises(InputError, match="--pheno was given in Python"):
        dscan.refine(hits)


def test_each_table_of_variants_may_be_a_frame(store, traits, tmp_path):
    variants = store.variants()
    ids = variants.id
    contig = variants.chrom[0]
    rng = np.random.default_rng(0)
    stats = pd.DataFrame({"SNP": ids, "A1": variants.alt, "A2": variants.ref})
    stats = stats.assign(Z=rng.normal(size=len(ids)), P=rng.random(len(ids)) ** 20)
    genetic_map = pd.DataFrame(
        {"chr": variants.chrom, "pos": variants.pos, "cM": variants.pos / 5e3}
    )
    ld = {"min_r2": 0}
    for command, name, table, options in [
        (dscan.ld, "pairs", pd.DataFrame([[f"{contig}:1-5000", f"{contig}:6000-9000"]]), ld),
        (dscan.ld, "variant_pairs", pd.DataFrame([["v1", "v3"], ["v2", "v7"]]), ld),
        (dscan.ld, "set_a", variants[2:5], ld),
        (dscan.ld, "set_b", variants[["chrom", "pos"]][2:5], ld | {"set_a": "v9"}),
        (dscan.ld, "exclude_variants", variants[2:5], ld),
        (dscan.epistasis, "condition", variants[2:4], {"pheno": traits.height, **EVERY_PAIR}),
        (dscan.clump, "stats", stats, {}),
        (dscan.ld_score, "genetic_map", genetic_map, {}),
        (dscan.ld_score, "annotations", stats[["SNP", "Z"]], {"window_kb": 5}),
    ]:
        path = tmp_path / f"{name}.tsv"
        table.to_csv(path, sep="\t", index=False, header=0 not in table)
        expected = command(store, **{name: path}, **options).to_pandas()
        assert len(expected)
        assert command(store, **{name: table}, **options).to_pandas().equals(expected)
    used = dscan.ld_matrix(store, stats=stats).variants
    assert used.z.tolist() == stats.set_index("SNP").Z[used.id].tolist()
    store.plot(
        blocks=pd.DataFrame({"CHR": [contig], "BP1": [1], "BP2": [5000]}), samples=traits.ill
    )


def test_frames_serve_plans_groups_and_strata(store, traits):
    options = {
        "pheno": traits.ill,
        "covar": traits.age,
        "variants": ["v1", "v2", "v5"],
        **EVERY_PAIR,
    }
    planned = dscan.plan("epistasis", store, **options).to_dask().compute()
    assert len(planned) == len(dscan.epistasis(store, **options).to_pandas()) > 0
    decay = dscan.ld_decay(store, groups=traits.ill, samples=traits.age > 25).to_pandas()
    assert {*decay.group} == {"True", "False"}
    dscan.epistasis(store, pheno=traits.ill, strata=traits.centre, permutations=20, ld_width=0)


def test_a_list_may_be_empty_or_a_table_without_columns(store):
    assert store.genotypes(exclude_samples=[], exclude_variants=[]).shape == (20, 120)
    assert store.genotypes(samples=pd.DataFrame(index=store.samples[:3])).shape == (20, 3)
