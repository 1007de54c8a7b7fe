import subprocess
import sys
from xml.etree import ElementTree

import matplotlib
import pytest
from matplotlib.image import imread

from dscan import InputError
from tests.helpers import run, snapshot
from tests.made_results import epistasis_hit, ld_hit, make_result

HIT = ld_hit(("1", 100), ("1", 900), 0.5)


def test_the_command_needs_no_display_and_replaces_a_file_only_if_told(tmp_path):
    make_result(tmp_path / "ld", [HIT])
    picture = tmp_path / "ld.png"
    picture.write_text("mine")
    refused = run("plot", "ld", "-o", picture, cwd=tmp_path)
    assert (refused.returncode, picture.read_text()) == (2, "mine")
    assert "--overwrite" in refused.stderr
    desktop = {"MPLBACKEND": "TkAgg", "DISPLAY": ""}
    done = run("plot", "ld", "-o", picture, "--overwrite", cwd=tmp_path, env=desktop)
    assert done.returncode == 0, done.stderr
    assert imread(picture).shape[1] == 2100


def test_a_pdf_embeds_a_font_that_journals_take(tmp_path):
    make_result(tmp_path / "ld", [HIT]).plot(tmp_path / "new" / "ld.PDF")
    content = (tmp_path / "new" / "ld.PDF").read_bytes()
    assert content.startswith(b"%PDF")
    assert b"/FontFile2" in content
    assert b"/Type3" not in content


@pytest.mark.parametrize("options", [{}, {"rank": 1}])
def test_users_text_stays_text(tmp_path, options):
    a = r"$\nosuch$"
    b = "<b>$x^$\x1b"
    hit = epistasis_hit((a, 100), (b, 900), 8, id_a=r"$\frac$", ref_a="$_$")
    with matplotlib.rc_context({"text.usetex": True}):
        make_result(tmp_path / "hits", [hit]).plot(tmp_path / "hits.svg", **options)
    words = " ".join(ElementTree.parse(tmp_path / "hits.svg").getroot().itertext())
    for text in [a, r"<b>$x^$\x1b", *([r"$\frac$", "$_$/G"] if options else [])]:
        assert text in words


@pytest.mark.parametrize(
    ("path", "options", "message"),
    [
        ("new/ld.jpg", {}, r"\.png, \.svg or \.pdf"),
        ("ld/ld.png", {}, "inside the result"),
        ("new/ld.png", {"statistic": "dprime"}, "no D'.*--method ml"),
        ("new/ld.png", {"rank": 1}, "--rank is for results of `dscan epistasis`"),
    ],
)
def test_bad_input_changes_nothing(tmp_path, path, options, message):
    result = make_result(tmp_path / "ld", [{k: v for k, v in HIT.items() if k != "dprime"}])
    before = snapshot(tmp_path)
    with pytest.raises(InputError, match=message):
        result.plot(tmp_path / path, **options)
    assert snapshot(tmp_path) == before


def test_matplotlib_is_imported_only_to_plot():
    code = "import sys, dscan.cli.demo, dscan.results.export; print('matplotlib' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
