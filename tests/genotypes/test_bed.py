import numpy as np
import pytest

import dscan
from dscan import InputError
from dscan.genotypes.formats.plink import bed
from tests.helpers import stored_genotypes
from tests.studies import make_study


@pytest.mark.parametrize("samples", [1, 3, 4, 5, 32, 33, 64, 65, 130])
@pytest.mark.parametrize("by_sample", [False, True])
def test_both_layouts_decode_in_batches(tmp_path, monkeypatch, samples, by_sample):
    monkeypatch.setattr(bed, "BATCH_BYTES", 40)
    study = make_study(samples, 23, samples, missing=0.2)
    path = study.write_bed(tmp_path / "in.bed")
    if by_sample:
        transposed = make_study(0, samples, 23)
        transposed.alleles = study.alleles.transpose(1, 0, 2)
        path.write_bytes(
            b"\x6c\x1b\x00" + transposed.write_bed(tmp_path / "t.bed").read_bytes()[3:]
        )
    store = dscan.import_genotypes(path, tmp_path / "store")
    np.testing.assert_array_equal(stored_genotypes(store), study.genotypes)


def test_any_file_or_the_prefix_names_the_fileset(tmp_path):
    make_study(1).write_bed(tmp_path / "in.v2.bed")
    names = ["in.v2", "in.v2.bed", "in.v2.bim", "in.v2.fam"]
    stores = [dscan.import_genotypes(tmp_path / name, tmp_path / f"{name}.zarr") for name in names]
    assert len({store.info()["fingerprint"] for store in stores}) == 1


@pytest.mark.parametrize(
    ("suffix", "damage", "message"),
    [
        (".bed", lambda raw: raw[:-1], "in.bed has 1,382 bytes.*need 1,383"),
        (".bed", lambda raw: b"chr1" + raw, "does not start like a PLINK .bed"),
        (".bim", lambda raw: raw[:-5], "in.bim, line 60: expected 6 columns"),
        (".bim", lambda raw: raw.replace(b"v2\t0\t", b"v2\t0\tx"), "in.bim, line 3: the position"),
        (".fam", lambda raw: b"", "lists no samples"),
        (".fam", lambda raw: raw.partition(b"\n")[2], "more than the 89 samples"),
        (".fam", None, "in.fam is missing"),
    ],
)
def test_a_damaged_fileset_is_refused(tmp_path, suffix, damage, message):
    path = make_study(1).write_bed(tmp_path / "in.bed").with_suffix(suffix)
    if damage:
        path.write_bytes(damage(path.read_bytes()))
    else:
        path.unlink()
    with pytest.raises(InputError, match=message):
        dscan.import_genotypes(tmp_path / "in", tmp_path / "new" / "store")
    assert not (tmp_path / "new").exists()
