import shutil
import subprocess
import tomllib
from functools import cache

import pytest

import dscan
from tests.deploy.manifests import DEPLOY, render
from tests.rig import PRELOAD


@pytest.fixture(scope="session")
def rendered(program):
    return cache(lambda overlay: render(program("kubectl"), DEPLOY / "kubernetes" / overlay))


@pytest.fixture(scope="session")
def make_keys(program, tmp_path_factory):
    program("openssl")

    def make():
        folder = tmp_path_factory.mktemp("secret") / "keys"
        subprocess.run([DEPLOY / "kubernetes/make-keys.sh", folder], check=True)
        return folder

    return make


class Cohort:
    """A study for the job files as they stand, and the rows that one thread finds in it."""

    def __init__(self, folder, variants):
        self._folder, options = folder, {"model": 4, "maf": 0.5, "heritability": 0.1}
        options |= {"cases": 250, "controls": 250}
        study = dscan.simulate(
            folder / "study.zarr", variants=variants, planted_pairs=5, ld_block=5, **options
        )
        self.store = study.path

    @cache  # noqa: B019
    def _rows(self, kind, **options):
        output = self._folder / f"{kind}-{hash(tuple(options.items()))}"
        return getattr(dscan, kind)(self.store, output, threads=1, **options).to_arrow()

    def assert_scanned(self, job_file, results):
        """Returns the workers that took part."""
        workers = []
        for scan in tomllib.loads(job_file.read_text())["scan"]:
            _, output = scan.pop("input"), scan.pop("output")
            result = dscan.open_result(f"{results}/{output.rpartition('/')[2]}")
            assert result.complete
            assert len(self._rows(**scan)) >= 5
            assert result.to_arrow().equals(self._rows(**scan))
            workers += result.info()["workers"]
        return workers


@pytest.fixture(scope="session")
def cohort(tmp_path_factory):
    return Cohort(tmp_path_factory.mktemp("cohort"), 20_000)


@pytest.fixture(scope="session")
def small_cohort(tmp_path_factory):
    return Cohort(tmp_path_factory.mktemp("cohort"), 500)


@pytest.fixture
def paced(rig):
    """Return an environment in which Dask's workers are slow, until the rig is told to finish."""
    rig.set_pace(2)
    return {"DASK_DISTRIBUTED__WORKER__PRELOAD": repr([str(PRELOAD)])}


@pytest.fixture
def paced_threads(rig):
    """Return an environment in which a job's own threads are slow, in the same way."""
    rig.set_pace(2)
    site = rig.folder / "site"
    site.mkdir()
    shutil.copy(PRELOAD, site / "sitecustomize.py")
    return {"PYTHONPATH": str(site)}
