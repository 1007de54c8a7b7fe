"""Codes in a .ped or a VCF that stand where an allele would, but are none."""

import pytest

from dscan import InputError
from tests.genotypes import writers
from tests.genotypes.oracles import labels
from tests.helpers import stored_genotypes


def alleles_and_calls(store):
    return [ref + alt for *_, ref, alt in labels(store)], stored_genotypes(store).tolist()


@pytest.fixture
def ped(tmp_path):
    """Return a function that writes a .ped of one variant, and its .map."""

    def ped(calls):
        """Write a .ped with a sample for each of the `calls`, which commas separate."""
        writers.lines(tmp_path / "in.map", [[1, "a", 0, 5]])
        rows = [["f", f"s{n}", 0, 0, 1, 1, call] for n, call in enumerate(calls.split(","))]
        return writers.lines(tmp_path / "in.ped", rows)

    return ped


def vcf(ref, alts, calls):
    """Return the text of a VCF of one record."""
    names = [f"s{n}" for n in range(len(calls.split()))]
    header = ["#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT", *names]
    lines = ["##fileformat=VCFv4.2", " ".join(header), f"1 5 . {ref} {alts} . . . GT {calls}", ""]
    return "\n".join(lines).replace(" ", "\t")


@pytest.mark.parametrize("code", ["--", "-1", "9", "nan", "NULL"])
@pytest.mark.parametrize(("ref", "alt"), ["AG", "12"])
def test_a_peds_usual_missing_codes_are_no_alleles(load, ped, code, ref, alt):
    store = load(ped(f"{ref} {ref},{code} {code},{ref} {alt},{alt} {alt}"))
    assert alleles_and_calls(store) == ([ref + alt], [[0, -1, 1, 2]])


@pytest.mark.parametrize(
    ("calls", "code", "alleles"),
    [
        ("A A,Z Z,A G,G G", "Z", "AG"),
        ("1 1,-2 -2,1 2,2 2", "-2", "12"),
        ("0 0,9 9,0 1,1 1", "9", "01"),
    ],
)
def test_a_peds_other_missing_codes_are_asked_for(load, ped, calls, code, alleles):
    with pytest.raises(InputError, match=f"--missing-allele[ =]{code};"):
        load(ped(calls))
    assert alleles_and_calls(load(ped(calls), missing_allele=code)) == ([alleles], [[0, -1, 1, 2]])


def test_0_stays_missing_beside_bases_and_9_an_allele_beside_repeats(load, ped):
    assert alleles_and_calls(load(ped("A A,0 0,A G,-1 -1"), missing_allele="-1")) == (
        ["AG"],
        [[0, -1, 1, -1]],
    )
    assert alleles_and_calls(load(ped("9 9,0 0,9 12,12 12"))) == (["129"], [[2, -1, 1, 0]])


@pytest.mark.parametrize(
    ("ref", "alts", "calls", "alleles", "expected"),
    [
        ("Y", "C,T", "0 1 2 2 2", ["TC"], [[-1, 2, 0, 0, 0]]),
        ("N", "C,*,T", "0/0 0/1 1/1 1/3 2/3 ./.", ["CT"], [[-1, -1, 0, 1, -1, -1]]),
        ("R", "T,K,C,A", "0 1 2 3 4", ["AT", "AC"], [[-1, 2, -1, 0, 0], [-1, 0, -1, 2, 0]]),
        ("A", "G,-", "0 1 2 0", ["AG"], [[0, 2, -1, 0]]),
        ("A", "-", "0/0 0/1 1/1", ["A-"], [[0, 1, 2]]),
        ("N", "G", "0/0 0/1 1/1", ["NG"], [[0, 1, 2]]),
        ("N", "<DEL>", "0/0 1/1", ["N<DEL>"], [[0, 2]]),
        ("B", "A", "0/0 1/1", ["BA"], [[0, 2]]),
    ],
)
def test_a_vcfs_gaps_and_iupac_codes_are_no_alleles(load, ref, alts, calls, alleles, expected):
    assert alleles_and_calls(load(vcf(ref, alts, calls))) == (alleles, expected)
