"""Running the command, and checking what it leaves."""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

DSCAN = str(Path(sys.executable).with_name("dscan"))


def run(*arguments, cwd=None, env=None):
    return subprocess.run(
        [DSCAN, *map(str, arguments)],
        cwd=cwd,
        env=os.environ | (env or {}),
        capture_output=True,
        text=True,
        timeout=300,
    )


def snapshot(folder):
    """Every name under `folder`, with the content of each file."""
    return {path: path.is_file() and path.read_bytes() for path in Path(folder).rglob("*")}


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.01)
    return found


def assert_hits(result, study, expected, tested, atol=1e-13):
    """The result holds exactly the reference's pairs, with its figures and the study's labels."""
    info, table = result.info(), result.to_arrow().to_pydict()
    found = list(zip(table["index_a"], table["index_b"], strict=True))
    assert sorted(found) == sorted(expected)
    assert (info["complete"], info["hits"]) == (True, len(expected))
    assert info["pairs_tested"] == info["pairs_done"] == tested
    for name in next(iter(expected.values()), {}):
        wanted = [expected[pair][name] for pair in found]
        np.testing.assert_allclose(table[name], wanted, rtol=1e-10, atol=atol, err_msg=name)
    for side in "ab":
        variants = table[f"index_{side}"]
        assert table[f"id_{side}"] == [f"v{v}" for v in variants]
        assert table[f"chrom_{side}"] == [study.contig[v] for v in variants]
        assert table[f"pos_{side}"] == [study.position[v] for v in variants]
        assert {*zip(table[f"ref_{side}"], table[f"alt_{side}"], strict=True)} <= {("A", "C")}


def stored_calls(store):
    """A store's planes as [variant, sample] flags, read with Zarr alone."""
    import zarr

    group = zarr.open_group(store.path, mode="r")
    none = np.zeros((store.n_variants, store.n_samples), bool)
    return {
        name: np.unpackbits(
            group[f"call_{name}_bits"][:], axis=1, count=store.n_samples, bitorder="little"
        ).astype(bool)
        if f"call_{name}_bits" in group
        else none
        for name in ("het", "hom_alt", "missing", "haploid", "phased", "alt_first")
    }


def stored_genotypes(store):
    calls = stored_calls(store)
    return np.where(calls["missing"], -1, calls["het"] + 2 * calls["hom_alt"])
