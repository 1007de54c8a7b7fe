"""Every public file decodes as an independent reader decodes it, or is refused for its reason."""

import gzip
import re
import zipfile
from itertools import islice

import numpy as np
import pgenlib
import pytest
from bed_reader import open_bed

import dscan
from dscan import InputError
from tests.genotypes.oracles import (
    EFFORT,
    assert_equals,
    assert_equals_cyvcf2,
    assert_planes,
    fingerprint,
)
from tests.helpers import stored_genotypes

REFUSED = {
    "no samples": r"annotations|multi_contig|of_order_contigs|no_genotypes|meta_|header_000",
    "no variants": r"empty|header_001",
    "no genotypes": r"field_type_combos|issue_251|zero_length_LAA",
    "polyploids are not supported": r"triploid",
}
# htslib reads these only once they are given the first line that they lack.
HEADLESS = ("chrX.vcf.gz", "Test.vcf.gz")
# cyvcf2 needs longer for these than all other files take. An EFFORT of 20 compares them whole.
LARGE = ("chr20.1KG.25K.vcf.gz", "hipster.vcf.bgz")


def test_every_vcf_and_bcf_decodes_as_in_cyvcf2_or_is_refused_for_its_reason(
    data, load, tmp_path, subtests
):
    paths = [p for p in sorted(data.rglob("*")) if re.search(r"\.(bcf|vcf(\.b?gz)?)$", p.name)]
    # The specification's versions share many files but for their first line.
    distinct = {p.read_bytes().partition(b"##fileformat=VCFv4")[2][2:] or p: p for p in paths}
    assert len(distinct) > 70
    for path in distinct.values():
        with subtests.test(file=str(path.relative_to(data))):
            reason = next((r for r, names in REFUSED.items() if re.search(names, path.name)), None)
            if reason:
                with pytest.raises(InputError, match=reason):
                    load(path)
            elif path.name in HEADLESS:
                mended = tmp_path / "mended.vcf"
                mended.write_bytes(b"##fileformat=VCFv4.2\n" + gzip.decompress(path.read_bytes()))
                assert_equals_cyvcf2(load(path), mended)
            elif path.name in LARGE:
                part = tmp_path / "part.vcf"
                with gzip.open(path) as file:
                    part.write_bytes(b"".join(islice(file, 1500 * EFFORT)))
                assert_equals_cyvcf2(load(part), part)
            else:
                assert_equals_cyvcf2(load(path), path)


def test_every_bed_decodes_as_in_bed_reader(data, load):
    paths = sorted(data.rglob("*.bed"))
    assert len(paths) >= 9
    for path in paths:
        store = load(path)
        with open_bed(path) as bed:
            contigs = list(dict.fromkeys(bed.chromosome))
            order = np.lexsort([bed.bp_position, [contigs.index(c) for c in bed.chromosome]])
            counts = bed.read(dtype="int8").T[order]
            assert (store.samples, store.contigs) == (bed.iid.tolist(), contigs)
        flags = {"het": counts == 1, "hom_alt": counts == 2, "missing": counts < 0}
        assert_planes(store, {name: np.packbits(flags[name], 1, "little") for name in flags})


@pytest.mark.parametrize("name", ["simple", "simple-multiallelic"])
def test_pgen_decodes_as_in_pgenlib_and_as_its_vcf(data, load, name):
    prefix = data / "pgen_haptools" / name
    store = load(prefix)
    records = []
    pvar = pgenlib.PvarReader(bytes(prefix.with_suffix(".pvar")))
    with pgenlib.PgenReader(bytes(prefix.with_suffix(".pgen")), pvar=pvar) as reader:
        for v in range(reader.get_variant_ct()):
            alleles = np.empty(10, np.int32)
            phased = np.empty(5, bool)
            reader.read_alleles_and_phasepresent(v, alleles, phased)
            calls = np.maximum(alleles, -1).reshape(5, 2)
            records.append(("1", v, "C" * (pvar.get_allele_ct(v) - 1), calls, phased))
    assert_equals(store, records)
    assert fingerprint(store) == fingerprint(load(prefix.with_suffix(".vcf")))


@pytest.mark.parametrize(
    "name",
    [
        "1kg_2020_chrM.vcz",
        "chr22.vcz",
        "msprime_diploid.vcz",
        "sample-split-alleles.vcz",
        "sample.vcz",
        "sample.vcz3",
    ],
)
def test_vcf_zarr_gives_the_store_of_its_vcf(data, load, tmp_path, name):
    archive = data / "vcztools" / f"{name}.zip"
    zipfile.ZipFile(archive).extractall(tmp_path / name)
    expected = fingerprint(load(data / "vcztools" / f"{name.partition('.')[0]}.vcf.gz"))
    assert fingerprint(load(archive)) == fingerprint(load(tmp_path / name)) == expected


def test_a_ped_with_long_alleles_agrees_with_its_bed(data, load):
    ped, bed = (load(data / f"bio2zarr/plink/example.{end}") for end in ("ped", "bed"))
    # The .bim has A and TTT as ALT, and the alphabet makes it GG and TTT.
    first, second = stored_genotypes(bed)
    assert stored_genotypes(ped).tolist() == [(2 - first).tolist(), second.tolist()]


@pytest.mark.parametrize(
    ("pattern", "pair", "statistic", "samples"),
    [
        ("gametes_rebate/*20atts*", ("P1", "P2"), 693.7285, 1600),
        ("gametes_rebate/*missing_values*", ("M0P0", "M0P1"), 619.4516, 1293),
    ],
)
def test_gametes_tables_give_their_known_answers(data, tmp_path, pattern, pair, statistic, samples):
    (path,) = data.glob(pattern)
    best = dscan.epistasis(path, tmp_path / "hits", ld_width=0).to_arrow().to_pylist()[0]
    assert (best["id_a"], best["id_b"], best["n_case"] + best["n_control"]) == (*pair, samples)
    assert best["statistic"] == pytest.approx(statistic, abs=1e-4)


def test_one_real_study_is_the_same_as_a_table_a_tped_and_a_bed(data, load):
    names = ("GAMETES_Example_Output.txt", "GAMETES_Example_Output.tped", "bfile.bed")
    table, tped, bed = (stored_genotypes(load(data / "bitepi" / name)) for name in names)
    for other in (tped, bed):
        assert ((table == other).all(axis=1) | (table == 2 - other).all(axis=1)).all()


def test_half_calls_of_males_can_be_kept_as_haploid(data, load):
    path = data / "1kg_uwgac/1KG_phase3_subset_chrX.vcf.gz"
    lost = load(path)
    kept = load(path, half_calls="haploid")
    assert lost.info()["notes"]["half calls, read as missing"] == 571_387
    assert kept.info()["notes"]["half calls, read as haploid"] == 571_387
    assert (stored_genotypes(kept) >= 0).all()
