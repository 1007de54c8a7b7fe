"""Stores and results of format 1, as commit 721f0da wrote them."""

import tarfile
from pathlib import Path

import pandas
import pytest

import dscan
from tests.helpers import snapshot
from tests.released.make_format_1 import SCANS


@pytest.fixture
def old(tmp_path, monkeypatch):
    with tarfile.open(Path(__file__).with_name("released") / "format-1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)


def scan(name, output, input="store", **more):
    kind, options = SCANS[name]
    pheno = {"pheno": "status.tsv"} if kind == "epistasis" else {}
    return getattr(dscan, kind)(input, output, **options | pheno | more)


def exported(result):
    result.export("again.tsv", overwrite=True)
    return Path("again.tsv").read_text()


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

    @pytest.mark.parametrize("name", SCANS)
    def test_an_unfinished_result_continues_under_its_own_rules(self, name, caplog):
        assert not dscan.open_result(f"{name}-unfinished").complete
        result = scan(name, f"{name}-unfinished")
        assert exported(result) == Path(f"{name}.tsv").read_text()
        assert result.info()["pairs_done"] == dscan.open_result(name).info()["pairs_tested"]
        assert "see CHANGELOG.md" in caplog.text
        # Or the fixture would not show that the rules were kept.
        now = scan(name, "now").to_pandas()[list(result.to_pandas())]
        assert name == "shuffled" or not now.equals(result.to_pandas())

    def test_a_finished_one_is_left_alone_and_a_command_that_names_other_rules_is_refused(self):
        before = snapshot(".")
        assert scan("chi8", "chi8").complete
        assert dscan.refine("chi8", "refined", input="store").complete
        with pytest.raises(dscan.InputError, match="--marginal was drop and is now interacting"):
            scan("chi8", "chi8-unfinished", marginal="interacting")
        with pytest.raises(dscan.InputError, match="--ld-width-kb was not given"):
            scan("chi8", "chi8-unfinished", ld_width_kb=1000)
        with pytest.raises(dscan.InputError, match="--condition was none and is now auto"):
            dscan.refine("chi8", "refined", input="store", condition="auto")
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
    def test_a_file_that_is_cut_is_named_and_made_again(self, name, file):
        path = next(Path(name).glob(file))
        path.write_bytes(path.read_bytes()[:-20])
        assert path.name in dscan.verify(name)[0]
        job = name.removesuffix("-unfinished")
        assert exported(scan(job, name)) == Path(f"{job}.tsv").read_text()
        assert dscan.verify(name) == []

    def test_a_part_with_other_rows_than_the_log_counts_is_not_taken_for_the_whole(self):
        older, part = (next(Path(name).glob("*.parquet")) for name in ("ld-unfinished", "ld"))
        part.write_bytes(older.read_bytes())
        with pytest.raises(dscan.InputError, match="rows in its parts, and 350 in its log"):
            dscan.open_result("ld").to_pandas()
        assert exported(scan("ld", "ld")) == Path("ld.tsv").read_text()

    def test_a_store_with_a_chunk_of_another_array_is_imported_again(self):
        Path("store/call_het_bits/c.0.0").write_bytes(
            Path("store/call_hom_alt_bits/c.0.0").read_bytes()
        )
        assert "not those that were imported" in dscan.verify("store")[0]
        assert dscan.verify(dscan.import_genotypes("study.vcf", "store")) == []
