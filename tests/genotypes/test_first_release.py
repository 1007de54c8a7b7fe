"""Files that the first release read differently give the calls that it stored."""

import subprocess
from pathlib import Path

import pytest

import dscan
from dscan.fs import LocalFolder
from dscan.genotypes.first_release import FirstReleaseFiles
from dscan.genotypes.importing import import_source
from dscan.genotypes.source import find_source
from dscan.messages.progress import ignore
from dscan.options import ImportOptions
from tests.genotypes.oracles import fingerprint
from tests.helpers import stored_genotypes
from tests.studies import VCF_HEADER

FILES = Path(__file__).parents[1] / "inputs" / "files"


def import_as_first_release(path, output):
    """Import a file by the first release's rules, and return the store."""
    source = FirstReleaseFiles.find([path], ImportOptions())
    import_source(source, source.digest(), LocalFolder(output), False, ignore)
    return dscan.open_store(output)


# The fingerprints are those of the stores that the first release makes.
@pytest.mark.parametrize(
    ("file", "expected"),
    [
        ("gap-allele/aln.vcf", "1cf52388521365d2"),
        ("ped-dash-missing/study.ped", "7f1bb0928ad98e95"),
        ("merged-isolates/merged.vcf", "50065d537d99bdfb"),
    ],
)
def test_a_file_gives_the_first_releases_fingerprint(tmp_path, file, expected):
    store = import_as_first_release(FILES / file, tmp_path / "store")
    assert fingerprint(store).startswith(expected)


def test_a_pgens_stored_calls_count_and_not_its_dosages(tmp_path, program, load):
    header = '##fileformat=VCFv4.2\n##FORMAT=<ID=DS,Number=A,Type=Float,Description="">\n'
    lines = f"{VCF_HEADER} a b c\n1 5 v A C . . . DS 0 1.3 2\n".replace(" ", "\t")
    (tmp_path / "in.vcf").write_text(header + lines)
    words = "--vcf in.vcf dosage=DS --hard-call-threshold 0.4 --make-pgen --memory 640 --out in"
    subprocess.run(
        [program("plink2"), *words.split()], cwd=tmp_path, check=True, capture_output=True
    )
    pgen = tmp_path / "in.pgen"
    assert stored_genotypes(load(pgen)).tolist() == [[0, -1, 2]]
    assert stored_genotypes(import_as_first_release(pgen, tmp_path / "old")).tolist() == [[0, 1, 2]]


def test_its_store_is_never_taken_for_todays_with_the_same_options():
    path = FILES / "gap-allele/aln.vcf"
    source = FirstReleaseFiles.find([path], ImportOptions())
    assert source.digest() != find_source([path], source.options).digest()
