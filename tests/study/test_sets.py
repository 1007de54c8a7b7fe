"""Sets, lists of pairs and --across-contigs give the whole scan's rows for their own pairs."""

import numpy as np
import pandas as pd
import pytest

import dscan
from dscan import InputError
from tests.studies import make_study

SCANS = {
    "ld": (dscan.ld, {"min_r2": 0}),
    "window": (dscan.ld, {"min_r2": 0, "window_kb": 2}),
    "ranks": (dscan.ld, {"min_r2": 0, "window_variants": 6}),
    "chi8": (dscan.epistasis, {"max_p": 1, "ld_width": 3, "marginal": "keep"}),
    "additive": (dscan.epistasis, {"max_p": 1, "ld_width": 2, "test": "additive"}),
}


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    """Give a store with one monomorphic variant, its phenotype file, and its study."""
    folder = tmp_path_factory.mktemp("sets")
    study = make_study(4, 60, 150, contigs=("1", "2", "3"))
    study.alleles[7] = 0
    study.position = (np.array(study.position) + np.arange(60)).tolist()
    pheno = study.write_phenotypes(folder / "pheno.tsv")
    vcf = study.write_vcf(folder / "in.vcf")
    return dscan.import_genotypes(vcf, folder / "store"), pheno, study


def scan(store, out, kind, **options):
    """Run one kind of scan on the store, with that kind's usual options."""
    function, usual = SCANS[kind]
    pheno = {"pheno": store[1]} if function is dscan.epistasis else {}
    return function(store[0], out, **usual | pheno | options)


def figures(result):
    """Map each hit's two indexes to its r2 or statistic, asserting that no pair comes twice."""
    table = result.to_pandas()
    pairs = [*map(frozenset, zip(table.index_a, table.index_b, strict=True))]
    assert len(set(pairs)) == len(pairs)
    return dict(zip(pairs, table["r2" if "r2" in table else "statistic"].round(6), strict=True))


@pytest.mark.parametrize("kind", SCANS)
@pytest.mark.parametrize("seed", range(3))
def test_sets_choose_their_pairs(store, tmp_path, block_size, kind, seed):
    block_size((2, 5, 64)[seed])
    rng = np.random.default_rng(seed)
    whole = figures(scan(store, tmp_path / "whole", kind))
    a, b = (set(rng.choice(60, size).tolist()) for size in (9, 25))
    for name, partners in (("one", set(range(60))), ("two", b)):
        second = {"set_b": [f"v{v}" for v in b]} if name == "two" else {}
        result = scan(store, tmp_path / name, kind, set_a=[f"v{v}" for v in a], **second)
        wanted = {frozenset((x, y)) for x in a for y in partners}
        assert figures(result) == pytest.approx(
            {p: v for p, v in whole.items() if p in wanted}, abs=2e-6
        )
        assert set(result.to_pandas().index_a) <= a


@pytest.mark.parametrize("kind", ["ld", "chi8", "additive"])
def test_a_list_of_pairs_and_other_contigs(store, tmp_path, block_size, kind):
    block_size(4)
    near = {"ld_width": None} if kind != "ld" else {}
    whole = figures(scan(store, tmp_path / "whole", kind, **dict.fromkeys(near, 0)))
    listed = np.random.default_rng(0).choice(60, (40, 2)).tolist()
    (tmp_path / "pairs.csv").write_text("SNP1,SNP2\n" + "".join(f"v{a},v{b}\n" for a, b in listed))
    result = scan(store, tmp_path / "list", kind, variant_pairs=tmp_path / "pairs.csv", **near)
    assert figures(result) == pytest.approx(
        {p: whole[p] for p in map(frozenset, listed) if p in whole}, abs=2e-6
    )
    across = scan(store, tmp_path / "across", kind, across_contigs=True)
    assert figures(across) == {p: v for p, v in whole.items() if len({x // 20 for x in p}) == 2}


def test_the_threshold_counts_only_those_pairs_and_lost_variants_are_named(store, tmp_path):
    positions = store[2].position
    (tmp_path / "genes.txt").write_text(f"3 {positions[40]} {positions[-1]}\n")
    sets = {"set_a": f"v7,rs404,1:{positions[4]},v5", "set_b": tmp_path / "genes.txt"}
    result = dscan.epistasis(store[0], tmp_path / "out", pheno=store[1], **sets)
    variants = result.variants()
    info = result.info()
    used = variants[variants.status == "used"]
    assert info["pairs_tested"] == (used.chrom == "1").sum() * (used.chrom == "3").sum() > 0
    assert info["threshold"]["p"] == 0.05 / info["pairs_tested"]
    assert "lack 1 variant of --set-a: rs404" in str(result)
    assert "those that do not vary are left out: v7" in str(result)
    with pytest.raises(InputError, match="lack 1 variant of --set-a: rs404"):
        dscan.ld(store[0], tmp_path / "none", set_a="rs404")
    with pytest.raises(InputError, match="a different job"):
        dscan.epistasis(store[0], tmp_path / "out", pheno=store[1], set_a="v4")


def test_a_plan_of_sets_has_their_rows(store, tmp_path, block_size):
    block_size(4)
    options = {"set_a": "v3,v30,v31,v44,v50", "min_r2": 0}
    plan = dscan.plan("ld", store[0], partitions=5, **options)
    rows = plan.to_dask().compute(scheduler="sync").sort_values(["index_a", "index_b"])
    assert plan.partitions.pairs.sum() == plan.pairs_tested
    expected = dscan.ld(store[0], tmp_path / "out", **options).to_pandas()
    pd.testing.assert_series_equal(rows.r2.reset_index(drop=True), expected.r2)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("SNP,chr,pos,gene,gene_start,gene_end\nv3,1,5,A,1,99999\n", {3}),
        ("GENE1 1 {p[3]} {p[5]}\nGENE2 2 {p[30]} {p[30]}\n", {3, 4, 5, 30}),
        ("1:{p[3]}:A:C\n2:{p[30]}:C:A\n1:{p[4]}:A:T\n", {3, 30}),
    ],
)
def test_lists_with_annotations(store, tmp_path, text, expected):
    (tmp_path / "list.txt").write_text(text.format(p=store[2].position))
    variants = dscan.ld(
        store[0], tmp_path / "out", exclude_variants=tmp_path / "list.txt"
    ).variants()
    assert set(variants["index"][variants.status == "excluded"]) == expected


@pytest.fixture
def lists(tmp_path):
    """Write the lists into a folder with a comma in its name."""
    (folder := tmp_path / "a,b").mkdir()
    make_study(1).write_bed(folder / "in.bed")
    (folder / "first").write_text("v3\n")
    (folder / "second.txt").write_text("v5\n")
    return folder


def first_ids(result):
    return {*result.to_pandas().id_a}


@pytest.mark.parametrize("word", ["second", "Second.txt", "lists/second"])
def test_a_misspelt_file_beside_another_is_refused(lists, word):
    with pytest.raises(InputError, match=f"{word} is neither a file nor a variant"):
        dscan.ld(lists / "in.bed", set_a=[lists / "first", word])
    if word != "second":
        with pytest.raises(InputError, match=f"{word} is neither a file nor a variant"):
            dscan.ld(lists / "in.bed", set_a=f"v3,{word}")


def test_files_and_names_add_up(lists):
    given = [lists / "first", lists / "second.txt", "v8"]
    assert first_ids(dscan.ld(lists / "in.bed", set_a=given, min_r2=0)) == {"v3", "v5", "v8"}
    hits = dscan.epistasis(lists / "in.bed", top=3, ld_width=0)
    conditions = dscan.refine(hits, condition=given).info()["conditioned_on"]
    assert [variant["id"] for variant in conditions] == ["v3", "v5", "v8"]


def test_a_job_files_sets_lie_beside_it_or_are_written_above(lists, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "elsewhere").write_text("v7\n")

    def submit(name, value, above=""):
        scan = f'kind = "ld"\ninput = "in.bed"\noutput = "{name}"\nmin_r2 = 0\nset_a = {value!r}'
        (job := lists / "job.toml").write_text(f"{above}[[scan]]\n{scan}\n")
        return dscan.submit(job)[-1]

    assert first_ids(submit("text", "first,second.txt,v8")) == {"v3", "v5", "v8"}
    assert first_ids(submit("list", ["first", "second.txt"])) == {"v3", "v5"}
    with pytest.raises(InputError, match="elsewhere is neither a file nor a variant"):
        submit("not", "elsewhere")
    prune = '[[scan]]\nkind = "prune"\ninput = "in.bed"\noutput = "thin"\nvariants = "first"\n'
    assert first_ids(submit("pruned", "thin.prune.in", prune)) == {"v3"}
