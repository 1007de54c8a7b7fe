"""Outputs hold nothing about single samples. What is needed of them lies in a private folder."""

import gzip
import io
import json
import os
import shutil
import stat
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zarr
from scipy.stats import norm, rankdata

import dscan
from dscan import InputError
from tests.helpers import run, snapshot
from tests.studies import make_study

# No other count in these jobs is this one, so an axis of this length runs along the samples.
SAMPLES = 211
STUDY = make_study(4, 48, SAMPLES, contigs=("1", "2"), haploid=0.02)
NAMES = [f"person{number:03}" for number in range(SAMPLES)]
HEIGHT, AGE = np.random.default_rng(2).normal([[170], [50]], 10, (2, SAMPLES)).round(6)
TRAIT = {"pheno": "traits.tsv", "pheno_name": "height"}
COVARIATES = {"covar": "traits.tsv", "covar_name": "age"}
EVERY_PAIR = {"max_p": 1, "ld_width": 0}

# By output: the kind, the input and the options.
JOBS = {
    "chi8": ("epistasis", "in.bed", {"top": 60, "permutations": 3, "strata": "strata.tsv"}),
    "plain": ("epistasis", "in.bed", {**TRAIT, **EVERY_PAIR, "transform": "none"}),
    "scores": ("epistasis", "in.bed", {**TRAIT, **EVERY_PAIR}),
    "adjusted": ("epistasis", "in.bed", {"top": 60, "pcs": 1, **COVARIATES}),
    "refined": ("refine", "out/plain", COVARIATES),
    "ld": ("ld", "in.bed", {"min_r2": 0.05, **COVARIATES}),
    "r.npy": ("ld-matrix", "in.bed", COVARIATES),
    "matrix.ld": ("ld-matrix", "in.bed", {}),
    "r.zarr": ("ld-matrix", "in.bed", {}),
    "decay.tsv": ("ld-decay", "in.bed", {"groups": "strata.tsv"}),
    "pruned": ("prune", "in.bed", {}),
    "clumped": ("clump", "in.bed", {"stats": "stats.tsv"}),
    "ldsc": ("ld-score", "in.bed", {"window_kb": 5, **COVARIATES}),
    "blocks": ("ld-blocks", "in.bed", {}),
    "windows": ("ld-windows", "in.bed", {}),
}


@pytest.fixture(autouse=True)
def inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    STUDY.write_bed("in.bed")
    people = zip(NAMES, STUDY.status, strict=True)
    Path("in.fam").write_text("".join(f"0 {name} 0 0 0 {s + 1}\n" for name, s in people))
    table = pd.DataFrame({"IID": NAMES, "height": HEIGHT, "age": AGE})
    table.to_csv("traits.tsv", sep="\t", index=False)
    strata = "".join(f"{name}\t{'AB'[n // 110]}\n" for n, name in enumerate(NAMES) if n != 7)
    Path("strata.tsv").write_text("IID\tgroup\n" + strata)
    Path("stats.tsv").write_text("SNP\tP\n" + "".join(f"v{v}\t1e-{v + 1}\n" for v in range(48)))


def write_job_file(jobs):
    tables = (
        {"kind": kind, "input": input, "output": f"out/{name}", **options}
        for name, (kind, input, options) in jobs.items()
    )
    lines = (["[[scan]]", *(f"{k} = {json.dumps(v)}" for k, v in t.items())] for t in tables)
    Path("job.toml").write_text("".join("\n".join(table) + "\n" for table in lines))
    return "job.toml"


def contents_of(file):
    """Yield what a file holds, as bytes and as arrays, in each form that its format can have."""
    raw = file.read_bytes()
    yield raw
    if raw.startswith(b"\x1f\x8b"):
        yield gzip.decompress(raw)
    elif raw.startswith(b"\x93NUMPY"):
        yield np.load(file)
    elif raw.startswith(b"PK"):
        yield from np.load(file).values()
    elif raw.startswith((b"PAR1", b"ARROW1")):
        is_parquet = raw.startswith(b"PAR1")
        table = pq.read_table(io.BytesIO(raw)) if is_parquet else pa.ipc.open_file(raw).read_all()
        for column in table.columns:
            values = column.to_pylist()
            yield str(values).encode() if pa.types.is_string(column.type) else np.array(values)
    elif file.name == "zarr.json" and json.loads(raw)["node_type"] == "array":
        yield zarr.open_array(file.parent, mode="r")[:]


def secrets_in(content):
    """Yield the kinds of single samples' data that some bytes or an array hold."""
    if isinstance(content, np.ndarray):
        if SAMPLES in content.shape:
            yield "a value for each sample"
        if content.dtype.kind == "f":
            scores = norm.ppf((rankdata(HEIGHT) - 0.5) / SAMPLES)
            values = np.sort(content[np.isfinite(content) & (content != 0)].ravel())
            for secret in (HEIGHT, AGE, scores[scores != 0]):
                near = values.searchsorted(secret + 1e-11) - values.searchsorted(secret - 1e-11)
                # By chance, the mean of a few samples may equal the value of another.
                if np.count_nonzero(near) > 2:
                    yield "trait"
        content = (
            str(content.tolist()).encode() if content.dtype.kind in "TU" else content.tobytes()
        )
    if b"person" in content:
        yield "name"
    texts = [f"{value:.6f}".rstrip("0") for value in (*HEIGHT, *AGE)]
    texts += [
        f"{end(values):.4g}{mark}"
        for end in (min, max)
        for values in (HEIGHT, AGE)
        for mark in ' ,"'
    ]
    if any(f" {text}".encode() in content for text in texts):
        yield "trait"
    common = STUDY.genotypes[(STUDY.genotypes == 1).mean(axis=1) > 0.3]
    for kind, rows in (("status", [STUDY.status == 1]), ("call", common == 1)):
        for flags in rows:
            bits = np.packbits(flags[8:104], bitorder="little").tobytes()
            if bits in content or bits.hex().encode() in content:
                yield kind


def secrets_under(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {
        (str(file), kind)
        for file in files
        for content in contents_of(file)
        for kind in secrets_in(content)
    }


@pytest.mark.parametrize("how", ["one by one", "job file"])
def test_no_finished_output_holds_anything_of_a_single_sample(how):
    if how == "job file":
        dscan.submit(write_job_file(JOBS))
    else:
        for name, (kind, input, options) in JOBS.items():
            getattr(dscan, kind.replace("-", "_"))(input, f"out/{name}", **options)
    for name in ("plain", "refined", "ld"):
        dscan.open_result(f"out/{name}").export(f"out/{name}.tsv")
    dscan.report("out/refined", "out/refined.html")
    dscan.plot("out/plain", "out/best.svg", rank=1)

    found = secrets_under("out")
    private = {(file, kind) for file, kind in found if Path(file).parts[1].endswith(".private")}
    assert {file for file, _ in found - private} == {"out/r.zarr/sample_id/zarr.json"} | {
        file for file, _ in found if file.startswith("out/r.zarr/sample_id/c")
    }
    # Or the search would show nothing.
    kinds = {"a value for each sample", "name", "trait", "status", "call"}
    assert {kind for _, kind in private} == kinds
    folders = list(Path("out").glob("*.private"))
    assert {path.stem for path in folders} == {"chi8", "plain", "scores", "adjusted", "ld"}
    assert {stat.S_IMODE(path.stat().st_mode) for path in folders} == {0o700}


def test_a_cell_of_one_sample_has_no_mean():
    hits = dscan.epistasis("in.bed", "hits", **JOBS["plain"][2]).to_pandas()
    counts, means = np.stack(hits.counts), np.stack(hits.means)
    assert (counts == 1).any()
    np.testing.assert_array_equal(np.isnan(means), counts < 2)


def test_the_hidden_record_of_a_job_file_keeps_no_principal_components():
    job = write_job_file({"pcs.eigenvec": ("pca", "in.bed", {"pcs": 2})})
    (first,), (again,) = dscan.submit(job), dscan.submit(job)
    pd.testing.assert_frame_equal(again.to_pandas(), first.to_pandas(), rtol=1e-7)
    assert {file for file, _ in secrets_under("out")} == {"out/pcs.eigenvec"}


def test_unfinished_work_is_private_and_finished_files_lose_their_import_at_once():
    STUDY.write_vcf("other.vcf")
    jobs = {"a": JOBS["pruned"], "b": ("prune", "other.vcf", {}), "c": JOBS["blocks"]}
    seen = []

    def look(progress):
        if progress.stage == "ld-blocks":
            seen.extend(Path("out").glob(".dscan-*/private"))
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        dscan.submit(write_job_file(jobs), progress=look)
    (private,) = seen
    assert stat.S_IMODE(private.stat().st_mode) == 0o700
    stages = set()
    dscan.submit("job.toml", progress=lambda progress: stages.add(progress.stage))
    assert stages == {"count", "ld-blocks"}
    assert not secrets_under("out")


def test_a_finished_job_of_a_job_file_notices_a_changed_input():
    job = write_job_file({"a": JOBS["pruned"]})
    dscan.submit(job)
    before = snapshot("out")
    os.utime("in.bed")
    dscan.submit(job)
    assert snapshot("out") == before
    make_study(5, 48, SAMPLES).write_bed("in.bed")
    with pytest.raises(InputError, match="exists"):
        dscan.submit(job)
    assert snapshot("out") == before


def test_the_summary_names_the_private_folder_and_a_copy_is_closed_again():
    words = "epistasis", "in.bed", "-o", "hits", "--top", 5
    assert f"{Path('hits.private').absolute()} has single samples' data" in run(*words).stdout
    Path("hits.private").chmod(0o755)
    dscan.epistasis("in.bed", "hits", top=5)
    assert stat.S_IMODE(Path("hits.private").stat().st_mode) == 0o700
    shutil.rmtree("hits.private")
    assert dscan.open_result("hits").info()["private"] is None
    assert dscan.verify("hits") == []


def drawn(figure):
    figure.savefig(image := io.BytesIO(), format="raw", dpi=30)
    return image.getvalue()


def uses_of(name, output):
    """Return all that is made of a result's genotypes and samples."""
    if name == "some":
        return [drawn(dscan.plot(name, region="1", statistic="dprime"))]
    return [dscan.refine(name, output).to_pandas().to_csv(), drawn(dscan.plot(name, kind="qq"))]


@pytest.mark.parametrize(
    ("name", "scan", "options"),
    [
        ("chi8", dscan.epistasis, JOBS["chi8"][2]),
        ("adjusted", dscan.epistasis, {"top": 40, "pcs": 2, **TRAIT, **COVARIATES}),
        ("some", dscan.ld, {"groups": "strata.tsv", "group": "A"}),
    ],
)
def test_the_private_folder_and_the_inputs_each_serve_without_the_other(name, scan, options):
    scan("in.bed", name, **options)
    inputs = [*Path().glob("in.*"), *Path().glob("*.tsv")]
    Path("away").mkdir()
    for path in inputs:
        path.rename("away" / path)
    expected = uses_of(name, "first")
    for path in inputs:
        ("away" / path).rename(path)
    shutil.rmtree(f"{name}.private")
    assert uses_of(name, "second") == expected
    dscan.report(name, "report.html")
    assert "is left out" not in Path("report.html").read_text()
    assert not list(Path().glob("*.private"))


def test_refine_says_what_to_give_it_for_a_trait_that_was_a_series():
    height = pd.Series(HEIGHT, NAMES)
    hits = dscan.epistasis("in.bed", "hits", pheno=height, top=20)
    expected = dscan.refine(hits, "first").to_pandas()
    with pytest.raises(InputError, match="do not give the trait"):
        dscan.refine(hits, "second", pheno=-height)
    shutil.rmtree("hits.private")
    with pytest.raises(
        InputError, match=r"hits\.private, and its --pheno was given in Python"
    ) as e:
        dscan.refine(hits, "second")
    assert "run the scan again" in str(e.value)
    assert "takes the scan's phenotypes as --pheno" in str(e.value)
    assert not Path("second").exists()
    dscan.report(hits, "report.html")
    assert "A QQ plot is left out" in Path("report.html").read_text()

    pd.testing.assert_frame_equal(dscan.refine(hits, "second", pheno=height).to_pandas(), expected)
    seen = []
    dscan.epistasis("in.bed", "hits", pheno=height, top=20, progress=seen.append)
    assert all(step.done == step.total for step in seen if step.stage == "scan")
    pd.testing.assert_frame_equal(dscan.refine(hits, "third").to_pandas(), expected)


@pytest.mark.parametrize("column", ["height", "age"])
def test_inputs_that_have_changed_are_not_taken_for_the_scans(column):
    dscan.epistasis("in.bed", "hits", top=20, **TRAIT, **COVARIATES)
    shutil.rmtree("hits.private")
    table = pd.read_csv("traits.tsv", sep="\t")
    table.loc[3, column] += 1
    table.to_csv("traits.tsv", sep="\t", index=False)
    with pytest.raises(InputError, match="have changed"):
        dscan.refine("hits", "refined")


def test_another_results_private_folder_is_not_used_and_not_lost():
    for name, options in (("hits", TRAIT), ("other", {"pheno": "traits.tsv", "pheno_name": "age"})):
        dscan.epistasis("in.bed", name, top=20, **options)
    expected = dscan.refine("hits", "first").to_pandas()
    shutil.rmtree("hits.private")
    Path("other.private").rename("hits.private")
    before = snapshot("hits.private")
    pd.testing.assert_frame_equal(dscan.refine("hits", "second").to_pandas(), expected)
    dscan.epistasis("in.bed", "hits", top=20, **TRAIT)
    assert before.items() < snapshot("hits.private").items()


@pytest.mark.parametrize("file", ["hits.private", "hits.private/notes.txt"])
def test_a_users_own_file_is_not_taken_for_the_private_folder(file):
    Path(file).parent.mkdir(exist_ok=True)
    Path(file).write_text("mine")
    before = snapshot(".")
    with pytest.raises(InputError, match="is needed for the private files"):
        dscan.ld("in.bed", "hits", overwrite=True)
    assert snapshot(".") == before


def test_a_folder_that_another_user_has_put_there_gets_no_genotypes(monkeypatch):
    Path("hits.private").mkdir()
    Path("hits.private").chmod(0o777)
    store = dscan.import_genotypes("in.bed", "store")
    monkeypatch.setattr(os, "geteuid", lambda real=os.geteuid: real() + 1)
    with pytest.raises(InputError, match="is another user's"):
        dscan.ld("in.bed", "hits")
    assert dscan.epistasis(store, "hits", top=5).complete
    assert not list(Path("hits.private").iterdir())
    assert dscan.refine("hits", "refined").complete


def test_a_category_of_one_sample_is_not_named():
    countries = ["Tuvalu", *(["Chile", "Kenya", "Nepal"] * SAMPLES)[1:SAMPLES]]
    covar = pd.Series(countries, NAMES, name="country")
    for name, trait in (("status", {}), ("height", TRAIT)):
        hits = dscan.epistasis("in.bed", f"out/{name}", covar=covar, top=3, **trait)
        assert "Kenya" in str(hits)
    files = [*Path("out").glob("*/_dscan/**/*.json")]
    assert files
    assert not [file for file in files if "Tuvalu" in file.read_text()]


def test_the_results_of_a_job_file_find_their_shared_import_after_a_move():
    dscan.submit(write_job_file({"a": JOBS["ld"], "b": JOBS["chi8"]}))
    Path("in.bed").unlink()
    assert dscan.refine("out/b", "first").complete
    Path("out").rename("moved")
    assert dscan.plot("moved/b", kind="qq").axes
