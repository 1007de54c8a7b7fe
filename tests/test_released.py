"""Stores and results as the releases wrote them: format 1 by 721f0da, and format 2 by 2ebbaf7."""

import json
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pandas
import pytest

import dscan
from dscan.analyses.scores.sums import ScoreReducer
from tests.helpers import snapshot
from tests.released import make_format_1_same_rules, make_format_2
from tests.released.make_format_1 import SCANS
from tests.released.make_format_1_from_files import FILES

AS_RELEASED = {"kinship": "none", "condition": "none"}


@pytest.fixture
def unpack(tmp_path, monkeypatch):
    def unpack_here(name):
        with tarfile.open(Path(__file__).with_name("released") / f"{name}.tar.xz") as archive:
            archive.extractall(tmp_path, filter="data")
        monkeypatch.chdir(tmp_path)

    return unpack_here


@pytest.fixture
def old(unpack):
    unpack("format-1")


def scan(name, output, input="store", **more):
    kind, options = SCANS[name]
    pheno = {"pheno": "status.tsv", **AS_RELEASED} if kind == "epistasis" else {}
    return getattr(dscan, kind)(input, output, **options | pheno | more)


def exported(result):
    result.export("again.tsv", overwrite=True)
    return Path("again.tsv").read_text()


def scores_at(prefix):
    return Path(f"{prefix}.l2.ldscore.gz").read_bytes()


@pytest.mark.usefixtures("old")
class TestFormat1:
    @pytest.mark.parametrize("name", [*SCANS, "refined"])
    def test_a_result_opens_exports_and_plots(self, name):
        result = dscan.open_result(name)
        assert (result.info()["format_version"], result.complete) == (1, True)
        assert "(complete)" in str(result)
        assert exported(result) == Path(f"{name}.tsv").read_text()
        assert len(result.variants()) == 301
        result.export("report", format="plink")
        assert result.plot("map.png").axes
        assert "r2" in result.to_pandas() or result.plot(rank=1).axes

    @pytest.mark.parametrize(
        ("name", "cause"),
        [
            ("chi8", "--marginal was drop and is now interacting"),
            ("correlation", "dscan 0.1.0 began it under other rules"),
            ("odds-ratio", "--ld-width-kb was not given and is now 1000"),
            ("ld", "dscan 0.1.0 began it under other rules"),
            ("window", "dscan 0.1.0 cut it into other tiles"),
        ],
    )
    def test_an_unfinished_result_of_other_rules_is_kept_until_it_is_overwritten(self, name, cause):
        output = f"{name}-unfinished"
        before = snapshot(output)
        with pytest.raises(dscan.InputError, match=f"{cause}.*--overwrite"):
            scan(name, output)
        assert snapshot(output) == before
        assert exported(scan(name, output, overwrite=True)) == exported(scan(name, "now"))

    def test_a_finished_one_is_left_alone_by_the_options_that_it_had(self, caplog):
        before = snapshot(".")
        assert scan("chi8", "chi8", marginal="drop", ld_width=100).complete
        assert "chi8 keeps the rules and columns of the earlier dscan" in caplog.text
        assert all(scan(name, name).complete for name in ("correlation", "ld", "window"))
        with pytest.raises(dscan.InputError, match="--marginal was drop and is now interacting"):
            scan("chi8", "chi8")
        with pytest.raises(dscan.InputError, match="--condition was not given and is now auto"):
            dscan.refine("chi8", "refined", input="store")
        assert snapshot(".") == before

    def test_a_job_file_that_replaces_one_takes_todays_rules(self):
        lines = ['kind = "epistasis"', 'input = "store"', 'output = "chi8"', "max_p = 0.02"]
        Path("other.tsv").write_text(Path("status.tsv").read_text().replace("s1\t", "x\t"))
        lines += ['pheno = "other.tsv"', "overwrite = true"]
        Path("job.toml").write_text("\n".join(["[[scan]]", *lines]))
        (result,) = dscan.submit("job.toml")
        assert result.info()["options"]["marginal"] == "interacting"
        assert "p_interaction" in result.to_pandas()

    def test_a_result_is_refined(self):
        before = dscan.open_result("refined").to_pandas()
        # The hits are on contig 0, where --locus-kb no longer finds any neighbours.
        before = before.drop(columns=["locus_pair", "is_lead"])
        same = dscan.refine("chi8", "same", input="study.vcf", condition="none", locus_kb=250)
        pandas.testing.assert_frame_equal(same.to_pandas()[list(before)], before, rtol=1e-6)
        refined = dscan.refine("chi8", "anew", input="store")
        assert [variant["id"] for variant in refined.info()["conditioned_on"]] == ["v50"]
        assert "Significant" in str(refined)

    @pytest.mark.parametrize("name", ["chi8", "ld"])
    def test_a_store_gives_the_rows_of_a_new_import(self, name):
        assert exported(scan(name, "a")) == exported(scan(name, "b", "study.vcf"))

    def test_everything_is_found_sound(self):
        assert [dscan.verify(path) for path in Path().iterdir() if path.is_dir()] == [[]] * 14

    @pytest.mark.parametrize("name", ["ld", "ld-unfinished", "chi8", "odds-ratio"])
    @pytest.mark.parametrize("file", ["*.parquet", "_dscan/job-*/variants.arrow"])
    def test_a_file_that_is_cut_is_named(self, name, file):
        path = next(Path(name).glob(file))
        path.write_bytes(path.read_bytes()[:-20])
        assert path.name in dscan.verify(name)[0]
        assert dscan.verify(scan(name.removesuffix("-unfinished"), name, overwrite=True)) == []

    def test_a_part_with_other_rows_than_the_log_counts_is_not_taken_for_the_whole(self):
        older, part = (next(Path(name).glob("*.parquet")) for name in ("ld-unfinished", "ld"))
        part.write_bytes(older.read_bytes())
        with pytest.raises(dscan.InputError, match="rows in its parts, and 350 in its log"):
            dscan.open_result("ld").to_pandas()

    def test_a_store_with_a_chunk_of_another_array_is_imported_again(self):
        Path("store/call_het_bits/c.0.0").write_bytes(
            Path("store/call_hom_alt_bits/c.0.0").read_bytes()
        )
        assert "not those that were imported" in dscan.verify("store")[0]
        assert dscan.verify(dscan.import_genotypes("study.vcf", "store")) == []


@pytest.mark.parametrize("is_cut", [False, True])
@pytest.mark.parametrize("name", make_format_1_same_rules.SCANS)
def test_a_result_of_format_1_continues_where_todays_rules_are_the_same(unpack, name, is_cut):
    unpack("format-1-same-rules")
    kind, options = make_format_1_same_rules.SCANS[name]
    pheno = {"pheno": "status.tsv", **AS_RELEASED} if kind == "epistasis" else {}
    done = dscan.open_result(name).info()["pairs_done"]
    if is_cut:
        part = next(Path(name).glob("*.parquet"))
        part.write_bytes(part.read_bytes()[:-20])
    seen = []
    result = getattr(dscan, kind)("store", name, progress=seen.append, **options | pheno)
    assert done > 0
    assert next(step.done for step in seen if step.stage == "scan") == (0 if is_cut else done)
    assert exported(result) == Path(f"{name}.tsv").read_text()
    assert (result.info()["format_version"], dscan.verify(name)) == (1, [])


@pytest.mark.parametrize("file", FILES)
def test_a_file_that_is_read_otherwise_today_still_refines_its_result_of_format_1(unpack, file):
    unpack("format-1-from-files")
    name, options = Path(file).stem, {"condition": "none", "locus_kb": 250}
    before = dscan.open_result(f"{name}-refined").to_pandas()
    shutil.rmtree(next(Path(name).glob("_dscan/input-*")))
    manifest = Path(name, "_dscan/manifest.json")
    fields = json.loads(manifest.read_text())
    fields["input"]["path"] = str(Path(file).absolute())
    manifest.write_text(json.dumps(fields))

    for output, moved in (("found", {}), ("given", {"input": file})):
        refined = dscan.refine(name, output, **options | moved).to_pandas()
        pandas.testing.assert_frame_equal(refined[list(before)], before, rtol=1e-6)
    assert dscan.open_result(name).plot(kind="qq").axes
    changed = Path(file).read_text().replace("0|0", "0|1", 1).replace("A A", "A C", 1)
    Path(file).write_text(changed)
    with pytest.raises(dscan.InputError, match="have changed"):
        dscan.refine(name, "changed")


class TestFormat2:
    @pytest.fixture(autouse=True)
    def old(self, unpack):
        unpack("format-2")

    def scan(self, name, output, **more):
        kind, input, options = make_format_2.SCANS[name]
        if kind == "epistasis":
            options = options | AS_RELEASED | ({"transform": "rank"} if "pheno" in options else {})
        return getattr(dscan, kind)(input, output, **options | more)

    @pytest.mark.parametrize("name", [*make_format_2.SCANS, "chi8-refined", "height-refined"])
    def test_a_result_opens_exports_and_plots(self, name):
        result = dscan.open_result(name)
        assert (result.info()["format_version"], result.complete) == (2, True)
        assert f"{name}/_dscan has single samples' data" in str(result)
        assert exported(result) == Path(f"{name}.tsv").read_text()
        assert result.plot("map.png").axes
        assert dscan.verify(name) == []

    def test_a_refusal_names_the_options_of_the_releases_defaults(self):
        before = snapshot(".")
        for name, more in (("chi8", ""), ("height", " --transform rank")):
            _, input, options = make_format_2.SCANS[name]
            with pytest.raises(
                dscan.InputError, match=f"job is --condition none{more} --kinship none"
            ):
                dscan.epistasis(input, f"{name}-unfinished", **options)
        with pytest.raises(dscan.InputError, match=r"began it under other rules.*--overwrite"):
            self.scan("height", "height-unfinished")
        assert snapshot(".") == before

    @pytest.mark.parametrize("name", [name for name in make_format_2.SCANS if name != "height"])
    def test_an_unfinished_result_continues(self, name):
        assert dscan.open_result(f"{name}-unfinished").info()["pairs_done"]
        result, whole = self.scan(name, f"{name}-unfinished"), dscan.open_result(name)
        # The tiles that are done now give no mean for a cell of one sample.
        now, then = (
            one.to_pandas().drop(columns="means", errors="ignore") for one in (result, whole)
        )
        pandas.testing.assert_frame_equal(now, then, rtol=1e-9)
        assert dscan.verify(result) == []
        assert "r2" in now or dscan.refine(result, "again", input="store").complete

    def test_a_finished_one_is_left_alone_until_it_is_overwritten(self):
        before = snapshot(".")
        assert all(self.scan(name, name).complete for name in make_format_2.SCANS)
        assert snapshot(".") == before
        assert self.scan("height", "height", overwrite=True).info()["format_version"] == 3
        assert not [*Path("height").rglob("input-*"), *Path("height").rglob("*.npy")]

    def test_what_it_holds_inside_serves_without_the_inputs(self):
        Path("traits.tsv").unlink()
        Path("study.bed").unlink()
        refined, before = dscan.refine("height", "again"), dscan.open_result("height-refined")
        now, then = refined.to_pandas(), before.to_pandas()
        # The error model has raised the lowest p since, which may change the order.
        assert now.lrt_p.min() > then.lrt_p.min()
        now, then = (
            table.sort_values(["index_a", "index_b"], ignore_index=True) for table in (now, then)
        )
        same = ["p", "lrt_statistic", "effect", "effect_se", "n_used"]
        pandas.testing.assert_frame_equal(now[same], then[same])
        counts, means = np.stack(now.counts), np.stack(now.means)
        assert (counts == 1).any()
        np.testing.assert_array_equal(means, np.where(counts > 1, np.stack(then.means), np.nan))
        assert refined.info()["phenotype"]["coding"] == "a quantity, as normal scores"
        assert b"_samples" not in refined.variants_file()
        assert refined.variants().equals(before.variants())
        assert dscan.plot("height", kind="qq").axes
        assert dscan.plot("ld", region="1", statistic="dprime").axes

    def test_a_job_file_knows_its_outputs_and_takes_the_genotypes_from_beside_them(self):
        assert list(Path("public").rglob("input-*"))
        # An archive keeps times less finely than the record of the outputs does.
        text = Path("job.toml").read_text().replace("[[scan]]", "[[scan]]\noverwrite = true")
        Path("job.toml").write_text(text)
        assert dscan.plot("public/r.zarr").axes
        dscan.submit("job.toml")
        dscan.ld_score("study.bed", "now", window_kb=5)
        assert scores_at("public/scores") == scores_at("now")
        assert not list(Path("public").rglob("input-*"))

    def test_a_report_gives_no_samples_value_and_no_output_replaces_an_input(self):
        result = dscan.open_result("height")
        ages = result.info()["covariates"]["columns"][0]["range"]
        dscan.report(result, "report.html")
        page = Path("report.html").read_text()
        assert "age: numbers between" in page
        assert not [text for text in (*map(str, ages), "quantity from") if f" {text} " in page]
        # The fixture was written in another folder.
        manifest = result._manifest
        manifest.input["path"] = str(Path("study.bed").absolute())
        manifest.options["pheno"] = str(Path("traits.tsv").absolute())
        for name in ("study.bim", "traits.tsv"):
            with pytest.raises(dscan.InputError, match="is the input"):
                result.export(name, overwrite=True)

    def test_the_sums_of_unfinished_ld_scores_are_restored_by_their_rows(self):
        reducer = ScoreReducer(layout=None, rows=np.array([2, 5, 9]), annotations=1)
        assert reducer.restore({"key": np.array([2, 9]), "sums": np.array([[7], [8]])})
        assert reducer.sums.tolist() == [[7], [0], [8]]


class TestLdOfFormat2:
    @pytest.fixture(autouse=True)
    def old(self, unpack, block_size):
        unpack("format-2-ld")
        block_size(32)

    @pytest.mark.parametrize(("name", "continues"), [("complete", True), ("incomplete", False)])
    def test_unfinished_scores_continue_only_without_missing_calls(self, name, continues):
        hidden_logs = list(Path().glob(".dscan-*"))
        seen = []
        dscan.ld_score(f"{name}.bed", f"{name}-unfinished", window_kb=5, progress=seen.append)
        assert bool(next(step for step in seen if step.stage == "ld-score").done) == continues
        dscan.ld_score(f"{name}.bed", "now", window_kb=5)
        assert scores_at(f"{name}-unfinished") == scores_at("now")
        assert (scores_at("now") == scores_at(name)) == continues
        assert len(list(Path().glob(".dscan-*"))) == len(hidden_logs) - 1

    def test_a_scan_across_contigs_continues_and_is_shown_without_p(self):
        assert dscan.open_result("ld-unfinished").info()["pairs_done"]
        result = dscan.ld("complete.bed", "ld-unfinished")
        whole = dscan.open_result("ld")
        assert exported(result) == exported(whole)
        assert result.info()["best"] == whole.info()["best"]
        assert "significant_hits" not in result.info()
        assert result.filter(min_r2=0.5).plot().axes
        dscan.report(result, "report.html")
        with pytest.raises(dscan.InputError, match="have no p"):
            result.filter(max_p=0.01)
