import dataclasses
import json
import subprocess
import sys

import numpy as np
import pytest
import xarray
import zarr

import dscan
from dscan import InputError
from dscan.fs import LocalFolder, checksums
from dscan.genotypes.store import layout
from dscan.genotypes.store.contigs import find_contig
from dscan.genotypes.store.reader import StoreReader
from tests.helpers import snapshot, stored_genotypes
from tests.studies import make_study


@pytest.fixture
def small_chunks(monkeypatch):
    """Make a store's chunks so small that a small study has several."""
    monkeypatch.setattr(layout, "plane_chunk", lambda samples: 8)
    monkeypatch.setattr(layout, "LABEL_CHUNK", 16)


@pytest.fixture
def vcf(tmp_path):
    return make_study(1, contigs=("2", "1")).write_vcf(tmp_path / "in.vcf")


def test_xarray_opens_a_store(tmp_path, vcf):
    store = dscan.import_genotypes(vcf, tmp_path / "store")
    dataset = xarray.open_zarr(store.path, consolidated=False)
    assert dict(dataset.sizes) == {
        "variants": 60,
        "samples": 90,
        "contigs": 2,
        "alleles": 2,
        "sample_bytes": 16,
    }
    assert dataset.contig_id.values.tolist() == ["2", "1"]
    assert dataset.variant_position.values.tolist() == make_study(1).position
    assert dataset.variant_allele.values[0].tolist() == ["A", "C"]


def test_records_are_sorted_by_contig_as_first_seen_then_position_then_input(
    tmp_path, vcf, small_chunks
):
    lines = vcf.read_text().splitlines()
    order = np.random.default_rng(0).permutation(60).tolist()
    vcf.write_text("\n".join(lines[:3] + [lines[3 + v] for v in order]))
    store = dscan.import_genotypes(vcf, tmp_path / "store")
    study = make_study(1, contigs=("2", "1"))
    expected = sorted(
        order, key=lambda v: (study.contig[v] != study.contig[order[0]], study.position[v])
    )
    ids = xarray.open_zarr(store.path, consolidated=False).variant_id.values
    assert ids.tolist() == [f"v{v}" for v in expected]
    np.testing.assert_array_equal(stored_genotypes(store), study.genotypes[expected])


def test_the_fingerprint_follows_the_content_and_not_the_chunks(tmp_path, request):
    study = make_study(1, missing=0)
    study.alleles[40, 3] = -1

    def fingerprint(name, study):
        """Import a study's VCF into the store `name`, and return its fingerprint."""
        store = dscan.import_genotypes(study.write_vcf(tmp_path / "in.vcf"), tmp_path / name)
        return store.info()["fingerprint"]

    first = fingerprint("a", study)
    request.getfixturevalue("small_chunks")
    assert fingerprint("b", study) == first
    assert fingerprint("c", dataclasses.replace(study, phased=False)) != first


def test_a_store_is_kept_refused_or_replaced_as_asked(tmp_path, vcf):
    path = tmp_path / "store"
    dscan.import_genotypes(vcf, path)
    (path / "notes.txt").write_text("mine")
    before = snapshot(path)
    dscan.import_genotypes(vcf, path)
    other = make_study(2, 10, missing=0).write_bed(tmp_path / "other.bed")
    with pytest.raises(InputError, match="--overwrite"):
        dscan.import_genotypes(other, path)
    vcf.write_bytes(vcf.read_bytes()[:-20])
    with pytest.raises(InputError, match="truncated"):
        dscan.import_genotypes(vcf, path, overwrite=True)
    assert snapshot(path) == before
    assert dscan.import_genotypes(other, path, overwrite=True).n_variants == 10
    assert (path / "notes.txt").read_text() == "mine"
    assert not (path / "call_missing_bits").exists()


def test_an_unfinished_import_never_opens_and_can_be_run_again(tmp_path, vcf):
    path = tmp_path / "store"
    seen = {}

    def stop(progress):
        """Check that the store does not open yet, keep its files, and interrupt the import."""
        with pytest.raises(InputError, match="did not finish"):
            dscan.open_store(path)
        seen.update(snapshot(path))
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        dscan.import_genotypes(vcf, path, progress=stop)
    assert not path.exists()
    # What a killed import would have left.
    for name, content in sorted(seen.items()):
        if content:
            name.write_bytes(content)
        else:
            name.mkdir(parents=True)
    assert dscan.import_genotypes(vcf, path).n_variants == 60
    assert not list(path.glob(".importing*"))


@pytest.mark.parametrize("damage", [None, b"", b"not zstd"])
def test_a_lost_or_damaged_chunk_is_an_error_not_zeros(tmp_path, vcf, small_chunks, damage):
    store = dscan.import_genotypes(vcf, tmp_path / "store")
    chunk = tmp_path / "store" / "call_het_bits" / "c.2.0"
    if damage is None:
        chunk.unlink()
    else:
        chunk.write_bytes(damage)
    with pytest.raises(InputError, match="damaged or incomplete"):
        dscan.ld(store, tmp_path / "ld")
    assert not (tmp_path / "ld").exists()


@pytest.mark.parametrize(
    "change", [{"shape": [3, 16]}, {"codecs": [{"name": "bytes"}]}, {"chunk_grid": None}]
)
def test_an_array_that_dscan_did_not_write_is_an_error(tmp_path, vcf, change):
    store = dscan.import_genotypes(vcf, tmp_path / "store")
    path = tmp_path / "store" / "call_het_bits" / "zarr.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(InputError, match="damaged or incomplete"):
        dscan.ld(store, tmp_path / "ld")


def test_the_reader_finds_the_rows_that_zarr_finds(tmp_path, vcf, small_chunks):
    dscan.import_genotypes(vcf, tmp_path / "store")
    reader = StoreReader(LocalFolder(tmp_path / "store"))
    rng = np.random.default_rng(0)
    for name, array in zarr.open_group(tmp_path / "store", mode="r").arrays():
        whole = array[:]
        for wanted in (slice(None), slice(0), slice(7, 33), slice(50, 999)):
            np.testing.assert_array_equal(reader.column(name, wanted), whole[wanted], strict=True)
        for share in (0.1, 0.5, 0.95):
            rows = np.flatnonzero(rng.random(len(whole)) < share)
            np.testing.assert_array_equal(reader.rows(name, rows), whole[rows], strict=True)
            if whole.dtype.kind == "T":
                for column, texts in enumerate(whole.reshape(len(whole), -1)[rows].T.tolist()):
                    pieces = reader.texts(name, rows, column)
                    assert [text for piece in pieces for text in piece.to_pylist()] == texts


def test_a_scan_of_a_store_does_not_import_zarr(tmp_path, vcf):
    dscan.import_genotypes(vcf, tmp_path / "store")
    code = "import sys, dscan; dscan.ld('store', 'out'); assert 'zarr' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)


def test_a_store_from_a_later_version_is_refused(tmp_path, vcf):
    dscan.import_genotypes(vcf, tmp_path / "store")
    path = tmp_path / "store" / "zarr.json"
    content = json.loads(path.read_text())
    later = checksums.checked(content["attributes"]["dscan"]) | {"format_version": 2}
    content["attributes"]["dscan"] = checksums.with_checksum(later)
    path.write_text(json.dumps(content))
    with pytest.raises(InputError, match="newer dscan"):
        dscan.open_store(tmp_path / "store")


def test_a_contig_is_found_with_or_without_chr():
    assert [find_contig(name, ["chr20", "X", "chrX"]) for name in ("20", "chrX", "X")] == [0, 2, 1]
    with pytest.raises(InputError, match="Choose one of: chr20, X, chrX"):
        find_contig("x", ["chr20", "X", "chrX"])


def test_each_array_has_the_metadata_that_zarr_would_write(tmp_path, vcf):
    group = zarr.open_group(dscan.import_genotypes(vcf, tmp_path / "store").path, mode="r")
    for name, array in group.arrays():
        zarr.create_array(
            tmp_path / name,
            shape=array.shape,
            chunks=array.chunks,
            attributes=dict(array.attrs),
            dtype=array.dtype,
            dimension_names=array.metadata.dimension_names,
            compressors=zarr.codecs.ZstdCodec(level=1, checksum=True),
            chunk_key_encoding={"name": "default", "separator": "."},
        )
        ours, theirs = (tmp_path / folder / name / "zarr.json" for folder in ("store", ""))
        assert json.loads(ours.read_text()) == json.loads(theirs.read_text())
