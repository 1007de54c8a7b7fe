"""Stores and results on a real S3 server."""

import signal
from contextlib import suppress

import pytest

import dscan
from dscan import DscanError, InputError
from dscan.fs import S3Folder, folder_at
from tests.fs.server import KEY, SECRET
from tests.helpers import run
from tests.studies import make_study

pytestmark = pytest.mark.faults


@pytest.fixture
def vcf(tmp_path):
    return make_study(1).write_vcf(tmp_path / "in.vcf")


@pytest.mark.parametrize("where", ["disk", "s3"])
def test_both_kinds_of_folder_keep_the_same_promises(where, request, tmp_path):
    folder = folder_at(request.getfixturevalue("bucket") if where == "s3" else tmp_path) / "a b"
    assert (folder.is_vacant(), folder.list()) == (True, [])
    with folder.prepared():
        folder.make("log")
        assert [folder.create("log/1", text) for text in (b"one", b"two")] == [True, False]
    with suppress(ZeroDivisionError), folder.write("log/half") as file:
        file.write(b"half")
        raise ZeroDivisionError
    for text in (b"old", b"new"):
        with folder.write("log/draft") as file:
            file.write(text)
        folder.publish("log/draft", "log2")
        folder.publish("log/draft", "log2")
    with pytest.raises(FileNotFoundError):
        folder.publish("log/draft", "other")
    assert (folder.list(), folder.list("log"), folder.list("log2")) == (["log", "log2"], ["1"], [])
    assert (folder.read("log/1"), folder.read("log2")) == (b"one", b"new")
    folder.put("log/1", b"")
    assert (folder.read("log/1"), folder.create("log/1", b"three")) == (b"", False)
    for _ in range(2):
        folder.remove("log")
    assert (folder.list(), folder.exists("log"), folder.is_vacant()) == (["log2"], False, False)


def test_a_scan_on_s3_survives_kills_and_a_takeover(rig, long_study, bucket, s3, monkeypatch):
    local, out = long_study.store, f"{bucket}/results/ld"
    store = dscan.import_genotypes(long_study.bed, f"{bucket}/study.zarr")
    assert store.info()["fingerprint"] == dscan.open_store(local).info()["fingerprint"]
    monkeypatch.setattr(long_study, "store", store.path)
    rig.scheduler()
    workers = rig.workers(2)
    rig.under_way(long_study, out).kill()
    stopped = rig.under_way(long_study, out)
    stopped.send_signal(signal.SIGSTOP)
    workers[0].kill()
    last = rig.under_way(long_study, out)
    stopped.send_signal(signal.SIGCONT)
    assert "taken over" in rig.finish(stopped, status=1)
    rig.finish(last)
    long_study.assert_in(out)
    assert len(s3.glob(f"{out}/*.parquet")) <= 3
    written = [
        *s3.cat(s3.find(bucket)).values(),
        *map(type(rig.file).read_bytes, rig.folder.iterdir()),
    ]
    assert not any(KEY.encode() in text or SECRET.encode() in text for text in written)


def test_overwriting_on_s3_stops_the_run_that_is_replaced(bucket, s3, vcf, tmp_path, block_size):
    block_size(16)
    out, replaced = f"{bucket}/out", []

    def replace_once(progress):
        if progress.stage == "scan" and progress.done and not replaced:
            replaced.append(dscan.ld(vcf, out, min_r2=0.5, overwrite=True))

    with pytest.raises(DscanError, match="taken over"):
        dscan.ld(vcf, out, min_r2=0, progress=replace_once)
    expected = dscan.ld(vcf, tmp_path / "expected", min_r2=0.5)
    assert replaced[0].to_arrow().equals(expected.to_arrow())
    assert len(s3.glob(f"{out}/*.parquet")) == 1
    assert run("export", out, "-o", tmp_path / "hits.tsv").returncode == 0
    assert "(complete)" in run("info", out).stdout


def test_a_store_on_s3_is_replaced_only_on_request(bucket, s3, vcf, tmp_path):
    other = make_study(2, 30).write_bed(tmp_path / "other.bed")
    dscan.import_genotypes(vcf, f"{bucket}/store")
    with pytest.raises(InputError, match="other genotypes"):
        dscan.import_genotypes(other, f"{bucket}/store")
    assert dscan.import_genotypes(other, f"{bucket}/store", overwrite=True).n_variants == 30
    s3.rm(f"{bucket}/store/call_het_bits/c.0.0")
    with pytest.raises(InputError, match="damaged or incomplete"):
        dscan.ld(f"{bucket}/store", tmp_path / "out")


def test_mistakes_get_a_message_without_the_secret(bucket, s3, vcf):
    s3.pipe(f"{bucket}/mine/thesis.txt", b"irreplaceable")
    no_keys = {"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}
    for command, env, words in [
        (["ld", vcf, "-o", f"s3://{KEY}:{SECRET}@bucket/out"], {}, "cannot hold credentials"),
        (["ld", vcf, "-o", "s3://no-such-bucket/out"], {}, "bucket's name"),
        (["ld", vcf, "-o", f"{bucket}/mine", "--overwrite"], {}, "not a dscan result"),
        (["ld", f"{bucket}/mine/thesis.txt", "-o", f"{bucket}/out"], {}, "dscan import"),
        (["ld", vcf, "-o", f"{bucket}/out"], no_keys, "AWS_ACCESS_KEY_ID"),
        (["info", f"{bucket}/out"], {"AWS_ENDPOINT_URL": f"a:{SECRET}@127.0.0.1:1"}, "not valid"),
        (["info", f"{bucket}/out"], {"AWS_SECRET_ACCESS_KEY": f"{SECRET}!"}, "credentials"),
    ]:
        done = run(*command, env=env)
        (line,) = done.stderr.splitlines()
        assert done.returncode in (1, 2)
        assert words in line
        assert SECRET not in line
    assert len(s3.find(bucket)) == 1


def test_a_server_that_cannot_create_only_once_is_refused(bucket, vcf, monkeypatch):
    monkeypatch.setattr(S3Folder, "create", lambda *_: True)
    with pytest.raises(InputError, match="If-None-Match"):
        dscan.ld(vcf, f"{bucket}/out")


def test_refining_on_s3_gives_what_it_gives_on_disk(bucket, tmp_path):
    bed, tables = make_study(1).write_bed(tmp_path / "in.bed"), []
    for place in (bucket, tmp_path):
        hits = dscan.epistasis(bed, f"{place}/hits", top=20, ld_width=0)
        dscan.refine(hits, f"{place}/refined", locus_kb=0)
        tables.append(dscan.refine(hits, f"{place}/refined", overwrite=True).to_pandas())
    assert len(tables[0]) == 20
    assert tables[0].to_csv() == tables[1].to_csv()


def test_the_private_folder_is_the_prefix_beside_a_result(bucket, s3, vcf, tmp_path):
    pheno = make_study(1).write_phenotypes(tmp_path / "status.tsv")
    hits = dscan.epistasis(vcf, f"{bucket}/hits", pheno=pheno, top=10, ld_width=0)
    assert hits.info()["private"] == f"{bucket}/hits.private"
    assert sorted(name[:5] for name in folder_at(hits.info()["private"]).list()) == [
        "input",
        "sampl",
    ]
    assert not [key for key in s3.find(hits.path) if "input-" in key or "samples-" in key]
    expected = dscan.refine(hits, f"{bucket}/first").to_pandas()
    s3.rm(f"{bucket}/hits.private", recursive=True)
    assert dscan.refine(hits, f"{bucket}/second").to_pandas().equals(expected)
    assert folder_at(bucket).list() == ["first", "hits", "second"]
    store = dscan.import_genotypes(vcf, f"{bucket}/store")
    with pytest.raises(InputError, match="is inside the"):
        dscan.ld(store, f"{bucket}/store/hits")


def test_a_bucket_is_no_result_since_the_bucket_beside_it_may_be_a_strangers(bucket, s3, vcf):
    with pytest.raises(InputError, match="no place beside it"):
        dscan.ld(vcf, bucket)
    assert not s3.find(bucket)
