"""Several files, several regions and the import's options, in a scan."""

import dataclasses
import shutil

import numpy as np
import pytest

import dscan
from dscan import InputError
from dscan.analyses import COMMANDS
from tests.genotypes import writers
from tests.genotypes.test_import_options import part
from tests.helpers import run
from tests.studies import make_study

STUDY = dataclasses.replace(
    make_study(4, 60, contigs=("1", "2", "3"), phased=False), position=[*range(1, 21)] * 3
)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    return dscan.import_genotypes(STUDY.write_bed(folder / "in.bed"), folder / "store")


def test_several_files_and_their_options_give_the_rows_of_their_store(tmp_path):
    files = [
        writers.gen(part(STUDY, slice(20)), tmp_path / "1"),
        part(STUDY, slice(20, 60)).write_vcf(tmp_path / "2.vcf"),
    ]
    options, scan = {"ref_allele": "first"}, {"top": 20, "ld_width": 0}
    store = dscan.import_genotypes(files, tmp_path / "store", **options)
    expected = dscan.epistasis(store, tmp_path / "expected", **scan, **options)
    flags = ["--ref-allele", "first", "--top", 20, "--ld-width", 0]
    assert "2.vcf" in run("epistasis", *files, *flags, "-o", tmp_path / "hits").stdout
    assert dscan.open_result(tmp_path / "hits").to_arrow().equals(expected.to_arrow())

    (tmp_path / "job.toml").write_text(
        '[[scan]]\nkind = "epistasis"\ninput = ["1.gen", "2.vcf"]\noutput = "job"\n'
        'ref_allele = "first"\ntop = 20\nld_width = 0\n'
    )
    assert dscan.submit(tmp_path / "job.toml")[0].to_arrow().equals(expected.to_arrow())

    # Without the store that the scan made, `refine` imports the same files in the same way.
    shutil.rmtree(next((tmp_path / "hits.private").glob("input-*")))
    refined = [
        dscan.refine(tmp_path / name, tmp_path / f"{name}.r") for name in ("hits", "expected")
    ]
    assert refined[0].to_pandas().equals(refined[1].to_pandas())
    with pytest.raises(InputError, match="--ref-allele was first and is now not given"):
        dscan.epistasis(files, tmp_path / "hits", **scan)


def test_a_store_takes_no_option_for_reading_and_no_company(store, tmp_path):
    with pytest.raises(InputError, match=r"--snps-only says how to read .* imported otherwise"):
        dscan.ld(store, tmp_path / "out", snps_only=True)
    with pytest.raises(InputError, match="is a store, and only genotype files can be joined"):
        dscan.ld([store.path, store.path], tmp_path / "out")
    with pytest.raises(InputError, match="refine takes one input"):
        dscan.refine([store.path, store.path], tmp_path / "out")


@pytest.mark.parametrize("seed", range(12))
def test_several_regions_give_each_pair_of_their_variants_once(store, tmp_path, seed):
    rng = np.random.default_rng(seed)

    def regions():
        ends = [(rng.integers(1, 4), *sorted(rng.integers(1, 21, 2))) for _ in range(3)]
        rows = {20 * (c - 1) + at - 1 for c, low, high in ends for at in range(low, high + 1)}
        return ["{}:{}-{}".format(*one) for one in ends], rows

    (a, in_a), (b, in_b) = regions(), regions()
    b, in_b = (b, in_b) if seed % 2 else (None, in_a)
    options = {"min_r2": 0, "window_variants": 9 if seed % 4 == 0 else None}
    everything = dscan.ld(store, tmp_path / "all", **options).to_pandas()
    expected = {
        (i, j): r2
        for i, j, r2 in everything[["index_a", "index_b", "r2"]].itertuples(index=False)
        if (i in in_a and j in in_b) or (j in in_a and i in in_b)
    }
    result = dscan.ld(store, tmp_path / "some", region=a, region_b=b, **options)
    found = result.to_pandas()[["index_a", "index_b", "r2"]].itertuples(index=False)
    assert sorted(((min(i, j), max(i, j)), r2) for i, j, r2 in found) == sorted(expected.items())
    if seed < 2:
        result.plot(tmp_path / "map.png")


def test_a_matrix_takes_several_regions_unless_its_sides_alternate(store):
    whole = dscan.ld_matrix(store)
    rows = whole.variants.chrom.isin(["1", "3"]).to_numpy()
    found = dscan.ld_matrix(store, region=["3", "1"])
    np.testing.assert_array_equal(found, np.asarray(whole)[rows][:, rows])
    with pytest.raises(InputError, match="lies between two of the other's"):
        dscan.ld_matrix(store, region=["1", "3"], region_b="2")


def test_lists_that_are_given_twice_add_up(store, tmp_path):
    flags = []
    for flag, name in [
        ("--exclude-samples", "s1"),
        ("--exclude-samples", "s2"),
        ("--exclude-variants", "v1"),
        ("--exclude-variants", "2:1-5"),
    ]:
        flags += [flag, writers.lines(tmp_path / name, [[name]])]
    said = run("ld", store.path, *flags, "-o", tmp_path / "out").stdout
    assert "2 excluded" in said
    assert "6 excluded" in said


@pytest.mark.parametrize("twice", [["--min-r2", "0.1", "--min-r2=0.2"], ["--output", "other"]])
def test_any_other_option_takes_one_value(store, tmp_path, twice):
    done = run("ld", store.path, "-o", "out", *twice, cwd=tmp_path)
    assert (done.returncode, [*tmp_path.iterdir()]) == (2, [])
    assert f"{twice[0]} is given twice" in done.stderr


def test_every_command_takes_quiet(store, tmp_path):
    from dscan.cli.commands import app

    commands = {name: app.get_command(None, name) for name in app.list_commands(None)}
    assert commands.keys() > COMMANDS.keys()
    for command in commands.values():
        assert any("--quiet" in parameter.opts for parameter in command.params), command.name
    done = run("verify", store.path, "--quiet")
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


def test_an_option_for_one_format_serves_the_input_that_has_it(tmp_path):
    study = make_study(0, 8, 40, missing=0)
    rows = (
        ",".join(map(str, [name, *own]))
        for name, own in zip(study.samples, study.genotypes.T - 1, strict=True)
    )
    table = tmp_path / "coded.csv"
    table.write_text("\n".join(["IID," + ",".join(f"rs{v}" for v in range(8)), *rows]) + "\n")
    options = {"min_r2": 0, "method": "genotype"}
    vcf = study.write_vcf(tmp_path / "in.vcf")
    hits = dscan.ld(vcf, tmp_path / "out", input_b=table, coding="-1/0/1", **options).to_pandas()
    assert set(hits.r[hits.index_a == hits.index_b]) == {1.0}
