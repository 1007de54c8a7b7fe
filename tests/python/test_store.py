"""What a store shows of itself, and Datasets as input."""

import dask.array
import numpy as np
import pytest

import dscan
from dscan import InputError
from tests.studies import make_study


@pytest.fixture
def study(tmp_path):
    made = make_study(2, 40, 30, missing=0.1, contigs=("1", "2"))
    made.store = dscan.import_genotypes(made.write_bed(tmp_path / "in.bed"), tmp_path / "store")
    return made


def test_variants_samples_and_genotypes(study):
    store = study.store
    variants = study.store.variants()
    assert (variants.chrom.tolist(), variants.pos.tolist()) == ([*study.contig], [*study.position])
    assert store.sample_table().index.tolist() == store.samples == [*study.samples]
    np.testing.assert_array_equal(store.genotypes(), study.genotypes)
    in_region = variants.query("chrom == '2'").query("8000 <= pos <= 12000")
    region = "2:8000-12000"
    assert len(in_region) > 3
    assert store.variants(region=region).equals(in_region)
    np.testing.assert_array_equal(store.genotypes(region=region), study.genotypes[in_region.index])


def test_a_dataset_is_lazy_and_has_the_calls(study):
    dataset = study.store.to_xarray()
    assert isinstance(dataset.call_genotype.data, dask.array.Array)
    calls = dataset.call_genotype.values
    np.testing.assert_array_equal(calls.sum(axis=2).clip(-1), study.genotypes)
    assert dscan.ld(dataset, min_r2=0).to_arrow().equals(dscan.ld(study.store, min_r2=0).to_arrow())
    with pytest.raises(InputError, match="lacks sample_id"):
        dscan.ld(dataset.drop_vars("sample_id"))


def test_phase_and_ploidy_survive_a_round_trip(tmp_path):
    head = "##fileformat=VCFv4.2\n#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT a b c d\n"
    rows = "X 5 one A C . . . GT 0|1 1|0 1 ./.\nX 9 . G T . . . GT 0/1 1|1 0 0|0\n"
    (tmp_path / "in.vcf").write_text((head + rows).replace(" ", "\t"))
    store = dscan.import_genotypes(tmp_path / "in.vcf", tmp_path / "store")
    dataset = store.to_xarray()
    assert dataset.call_genotype.values[0].tolist() == [[0, 1], [1, 0], [1, -2], [-1, -1]]
    again = dscan.import_genotypes(dataset, tmp_path / "again")
    assert again.info()["fingerprint"] == store.info()["fingerprint"]


def test_selections_that_spoil_a_dataset_are_refused(study):
    dataset = study.store.to_xarray()
    with pytest.raises(InputError, match="isel"):
        dscan.ld(dataset.where(dataset.variant_position > 3000, drop=True))
    with pytest.raises(InputError, match="no variant"):
        dscan.ld(dataset.isel(variants=[]))
