"""The typed records of summaries give back the JSON that they were made from."""

import json
import tarfile
from pathlib import Path

import numpy as np
import pytest

import dscan
from dscan.analyses.epistasis.result import EpistasisSummary
from dscan.analyses.ld.result import LdSummary
from dscan.analyses.refine.result import RefinedSummary
from dscan.analyses.tool_tables import ScoreSummary
from dscan.options import LdOptions
from dscan.results.records import Provenance, SampleCounts

RELEASED = Path(__file__).parents[1] / "released"
STUDY_CLASSES = {"epistasis": EpistasisSummary, "ld": LdSummary, "refine": RefinedSummary}


@pytest.mark.parametrize("release", ["format-1", "format-1-from-files", "format-2"])
def test_a_released_study_comes_back_as_it_was(release):
    with tarfile.open(RELEASED / f"{release}.tar.xz") as archive:
        names = [name for name in archive.getnames() if name.endswith("_dscan/manifest.json")]
        manifests = [json.load(archive.extractfile(name)) for name in names]
    # A job that writes files saves its summary only at its end, and its manifest has less.
    manifests = [manifest for manifest in manifests if manifest["figures"]]
    assert manifests
    for manifest in manifests:
        study = STUDY_CLASSES[manifest["scan"]].from_json(manifest["study"])
        assert study.to_json() == manifest["study"]


def test_null_is_kept_and_an_unset_field_is_left_out():
    written = EpistasisSummary(inflation=None).to_json()
    assert written["lambda"] is None
    assert "permutations" not in written


def test_a_study_without_cases_is_quantitative():
    study = EpistasisSummary(samples=SampleCounts(total=9, used=9))
    assert study.is_quantitative
    assert not study.replace(samples=study.samples.replace(cases=4, controls=5)).is_quantitative


def test_numpy_numbers_become_plain_ones():
    written = ScoreSummary(annotation_sums=[np.float64(2.5)]).to_json()
    assert [(value, type(value)) for value in written["M"]] == [(2.5, float)]


def test_saved_options_get_defaults_and_are_not_checked_again():
    options = Provenance(options={"min_r2": 7, "gone": 1}).options_as(LdOptions)
    assert (options.min_r2, options.method) == (7, LdOptions().method)


def test_a_study_of_the_wrong_shape_is_called_damaged(tmp_path):
    with tarfile.open(RELEASED / "format-1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    file = tmp_path / "ld" / "_dscan" / "manifest.json"
    manifest = json.loads(file.read_text())
    manifest["study"]["samples"] = "many"
    file.write_text(json.dumps(manifest))
    with pytest.raises(dscan.DscanError, match=r"manifest\.json is damaged"):
        dscan.open_result(tmp_path / "ld").info()
