"""Seeded random input for the parsers, which are run without a store to keep this quick."""

import subprocess
from pathlib import Path

import numpy as np
import pytest

from dscan import InputError
from dscan.fs import streams
from dscan.genotypes.calls import PLANES
from dscan.genotypes.formats import reading, transpose
from dscan.genotypes.source import find_source
from dscan.machine.threads import Pool
from dscan.messages.progress import ignore
from dscan.options.importing import ImportOptions
from tests.genotypes import writers
from tests.genotypes.oracles import EFFORT, expected_planes
from tests.studies import VCF_HEADER, make_study

ROOT = Path(__file__).parents[2]
TABLES = ["raw", "gametes", "boost", "chi8", "chi8_joined", "chi8_letters"]
TABLES += ["hapmap", "hapmap_iupac", "traw", "gen", "table", "tassel", "table_by_variant"]


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    """Make the readers' pieces and batches so small that a small file has several."""
    monkeypatch.setattr(streams, "PIECE_BYTES", 97)
    monkeypatch.setattr(reading, "BATCH_CALLS", 200)
    monkeypatch.setattr(transpose, "SLAB_BYTES", 1500)


def parsed(path, **options):
    """Read a file without a store, into [plane, variant, sample] flags in the file's order."""
    # A given budget spares asking the system for its free memory in each of thousands of rounds.
    source = find_source([path], ImportOptions(memory="4GB", **options))
    with source.open(ignore, Pool()) as genotypes:
        samples = len(genotypes.samples)
        batches = [np.zeros((len(PLANES), 0, samples), bool)]
        for batch in genotypes.variants:
            zeros = np.zeros_like(batch.planes["het"])
            bits = np.array([batch.planes.get(name, zeros) for name in PLANES])
            flags = np.unpackbits(bits, axis=2, bitorder="little").astype(bool)
            assert not flags[..., samples:].any()
            batches.append(flags[..., :samples])
    return np.concatenate(batches, axis=1)


def write(format, study, path):
    """Write a study in this format, and return its path and the options to read it with."""
    if format == "vcf":
        return study.write_vcf(path), {}
    return getattr(writers, format)(study, path), {"cases": 1} if "chi8" in format else {}


@pytest.mark.parametrize("seed", range(30))
def test_any_calls_in_a_vcf_decode_as_they_were_written(tmp_path, seed):
    rng = np.random.default_rng(seed)
    samples = int(rng.integers(1, 80))
    records = []
    rows = [[VCF_HEADER, *range(samples)]]
    for position in range(12):
        alts = rng.choice([1, 1, 1, 2, 11])
        odd_share = rng.choice([0, 0.03, 0.2])
        calls = rng.integers(0, alts + 1, (samples, 3))
        calls[rng.random((samples, 3)) < odd_share] = -1
        calls[rng.random(samples) >= odd_share / 2, 2] = -2
        calls[rng.random(samples) < odd_share, 1:] = -2
        phased = rng.random(samples) < rng.choice([0, 0.5, 1])
        format = rng.choice(["GT", "GT", "GT:DP", "DP:GT"])
        cells = [
            format.replace("DP", "12").replace(
                "GT", "/|"[int(bar)].join("." if a < 0 else str(a) for a in call if a != -2)
            )
            for call, bar in zip(calls, phased, strict=True)
        ]
        rows.append([1, position, ".", "A", ",".join("C" * alts), ".", ".", ".", format, *cells])
        records.append(("1", position, "C" * alts, calls, phased))
    flags = parsed(writers.lines(tmp_path / "in", rows, "\t"))
    assert np.array_equal(np.packbits(flags, axis=2, bitorder="little"), expected_planes(records))


@pytest.mark.parametrize("format", ["ped", "tped", *TABLES])
def test_studies_of_any_shape_are_read_back(tmp_path, format):
    rng = np.random.default_rng(1)
    for seed in range(12):
        study = make_study(seed, rng.integers(2, 40), rng.integers(2, 70), missing=seed % 3 / 10)
        # A .ped names only the alleles that occur.
        study.alleles[:, 0] = 0
        path, options = write(format, study, tmp_path / "in")
        het, hom_alt, missing, *_ = parsed(path, **options)
        assert np.array_equal(np.where(missing, -1, het + 2 * hom_alt), study.genotypes), seed


@pytest.mark.parametrize(
    "format", ["vcf", "ped", "tped", "fasta", "phylip", "vcftools_012", *TABLES]
)
def test_damaged_text_is_refused_or_gives_valid_calls(tmp_path, format):
    rng = np.random.default_rng(2)
    refused = 0
    path, options = write(format, make_study(3, 6, 9), tmp_path / "in")
    whole = path.read_bytes()
    rounds = EFFORT * 100
    for _ in range(rounds):
        text = bytearray(whole)
        for _ in range(rng.integers(1, 4)):
            at = rng.integers(len(text) + 1)
            junk = rng.choice(list(b'\t\n\r ,;"#>/|.:-0129ACN\0\xff'), rng.integers(3))
            text[at : at + rng.choice([0, 1, 1, 5, 1000])] = junk.astype(np.uint8).tobytes()
        path.write_bytes(text)
        try:
            het, hom_alt, missing, haploid, phased, alt_first = parsed(path, **options)
        except InputError:
            refused += 1
            continue
        assert not (het & (hom_alt | haploid) | missing & (het | hom_alt | haploid)).any(), text
        assert not (phased & ~het | alt_first & ~phased).any(), text
    assert 0 < refused < rounds


def test_the_native_parser_survives_fuzzing_under_address_sanitizer(tmp_path, program):
    sources = [ROOT / "dscan/native/vcf/records.cpp", Path(__file__).with_name("fuzz.cpp")]
    flags = ["-std=c++17", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    command = [program("g++"), *flags, "-D_GLIBCXX_ASSERTIONS", f"-I{ROOT}", *sources]
    subprocess.run([*command, "-o", tmp_path / "fuzz"], check=True)
    rounds = EFFORT * 4000
    done = subprocess.run([tmp_path / "fuzz", str(rounds)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert rounds / 10 < int(done.stdout) < rounds * 9 / 10
