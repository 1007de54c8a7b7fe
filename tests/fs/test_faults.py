"""Any one file is damaged, or the command is killed at any write. Then it runs again.

DSCAN_TEST_FAULTS sets the number of seeds for each kind of storage.
"""

import logging
import os
import re
from collections import defaultdict
from functools import cache
from pathlib import Path

import fsspec
import numpy as np
import pyarrow.parquet as pq
import pytest

import dscan
from tests.fs import faults
from tests.fs.faults import run_job
from tests.studies import make_study

pytestmark = pytest.mark.faults

SEEDS = int(os.environ.get("DSCAN_TEST_FAULTS", "0"))
CASES = [("disk", seed) for seed in range(SEEDS or 40)] + [
    ("s3", seed) for seed in range(SEEDS or 6)
]
LEFTOVER = re.compile(r"\.tmp$|\.token|\.lock-|\.importing-|/work/")


class World:
    """Two studies, of which the second gives the foreign files, and what each job makes of them."""

    def __init__(self, folder):
        self.folder = folder
        self.beds = [
            make_study(n, 90, 60, contigs=("1", "2")).write_bed(folder / f"{n}.bed") for n in (1, 2)
        ]

    def input(self, job, study=0):
        if job == "refine":
            self.history("top", study)
        return self.folder / f"top-{study}" if job == "refine" else self.beds[study]

    @cache  # noqa: B019
    def history(self, job, study=0):
        return faults.history(job, self.input(job, study), self.folder / f"{job}-{study}")

    def expected(self, job):
        self.history(job)
        return dscan.open_result(self.folder / f"{job}-0")


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    return World(tmp_path_factory.mktemp("world"))


class Place:
    def __init__(self, where, request, tmp_path):
        is_s3 = where == "s3"
        self.root = request.getfixturevalue("bucket") if is_s3 else str(tmp_path)
        self.fs = (
            request.getfixturevalue("s3") if is_s3 else fsspec.filesystem("file", auto_mkdir=True)
        )
        self.out = f"{self.root}/out"

    def put(self, files):
        self.fs.pipe({self.out + name: one for name, one in files.items() if one is not None})


def same_rows(result, expected):
    return result.to_pandas().to_csv() == expected.to_pandas().to_csv()


def assert_healed(place, job, world, **more):
    made = run_job(job, world.input(job), place.out, **more)
    assert dscan.verify(place.out) == []
    names = [*place.fs.find(place.out), *place.fs.find(f"{place.out}.private")]
    assert not [name for name in names if LEFTOVER.search(name)]
    if job == "import":
        made, job = run_job("ld", made, f"{place.root}/hits", overwrite=True), "ld"
    expected = world.expected(job)
    assert same_rows(made, expected)
    assert made.variants().equals(expected.variants())
    for key in (
        "complete",
        "hits",
        "pairs_done",
        "best",
        "rare_hits",
        "interacting_hits",
        "extents",
    ):
        assert made.info().get(key) == expected.info().get(key), key
    # As other programs see it.
    parts = place.fs.glob(f"{made.path}/*.parquet")
    assert (
        sum(pq.read_metadata(place.fs.open(part)).num_rows for part in parts) == made.info()["hits"]
    )
    assert len(place.fs.glob(f"{made.path}/_dscan/job-*")) == 1


def damage_one_file(rng, place, job, world):
    history = world.history(job)
    moment = len(history) - 1 if rng.random() < 0.4 else rng.integers(len(history))
    files, by_kind = dict(history[moment]), defaultdict(list)
    # Each kind of file is as likely, however many there are of it.
    for name in filter(files.get, sorted(files)):
        by_kind["import" if "input-" in name else faults.kind_of(name)].append(name)
    name = rng.choice(by_kind[rng.choice(sorted(by_kind))])
    how = rng.choice(faults.DAMAGES)
    sources = {"older": history[:moment], "newer": history[moment:]}.get(how, world.history(job, 1))
    others = [then[name] for then in sources if then.get(name, files[name]) != files[name]]
    alike = (item for then in sources or history for item in then.items())
    others = others or [
        own for other, own in alike if faults.kind_of(other) == faults.kind_of(name)
    ]
    files[name] = faults.damage(rng, how, files[name], others)
    place.put(files)
    logging.warning("%s at %d of %d: %s %s", job, moment, len(history), how, name)
    return str(name)


def assert_never_wrong(place, job, world, name):
    """A reader gives all the right rows, says that they are unfinished, or names the file."""
    try:
        if job == "import":
            result, job = run_job("ld", place.out, f"{place.root}/hits"), "ld"
        else:
            result = dscan.open_result(place.out)
        assert not result.complete or same_rows(result, world.expected(job))
        assert not result.to_pandas().duplicated(["index_a", "index_b"]).any()
    except dscan.DscanError as error:
        found = " ".join(dscan.verify(place.out))
        # Without its last record, a log is an earlier one, whose files have moved on.
        for message in (str(error), found):
            assert Path(name).name in message or ("/log/" in name and place.out in message), message


@pytest.mark.parametrize(("where", "seed"), CASES)
def test_running_again_heals(world, request, tmp_path, monkeypatch, where, seed):
    faults.make_eager(monkeypatch)
    rng, place = np.random.default_rng([where == "s3", seed]), Place(where, request, tmp_path)
    job, more = (
        str(rng.choice(["import", "import", "ld", "ld", "ld", "top", "shuffled", "refine"])),
        {},
    )
    before = rng.choice(["damage", "damage", "damage", "damage", "nothing", "nothing", "another"])
    if before == "damage":
        assert_never_wrong(place, job, world, damage_one_file(rng, place, job, world))
    if before == "another":
        place.put(world.history(job, 1)[-1])
        more = {"overwrite": True}
    if before != "damage" or rng.random() < 0.15:
        writes = {"import": 90, "refine": 60}.get(job, 220) // (3 if where == "s3" else 1)
        at = int(rng.integers(writes))
        faults.kill_at_write(at, place.root, job, world.input(job), place.out, **more)
    assert_healed(place, job, world, **more)
