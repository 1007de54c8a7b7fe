"""Pictures of matrices that were saved, and errors for those that cannot be drawn."""

import shutil

import numpy as np
import pandas as pd
import pytest

import dscan
from dscan import InputError
from tests.figures.looking import cells_of
from tests.helpers import run

FORMS = ["m.zarr", "m.npy", "m.ld", "m.tsv", "m.txt.gz"]
IDS = ["=1+1", '"v1', "NA", "007", *(f"v{v}" for v in range(4, 20))]


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return dscan.from_array(
        np.random.default_rng(0).binomial(2, 0.4, (20, 60)),
        tmp_path_factory.mktemp("saved") / "store",
        ids=IDS,
        positions=range(100, 2100, 100),
        ref="A",
        alt="G",
    )


@pytest.fixture(scope="module")
def saved(store, tmp_path_factory):
    """Save each form in a folder of its own."""
    folder = tmp_path_factory.mktemp("forms")
    for form in FORMS:
        dscan.ld_matrix(store, folder / form / form)
    return folder


def assert_shows(figure, genotypes):
    """Check that a heatmap has the r2 of each pair of these genotypes."""
    r2 = np.corrcoef(genotypes) ** 2
    drawn = cells_of(figure)
    np.testing.assert_allclose(drawn, np.where(np.tri(len(r2), k=-1), r2, np.nan), atol=1e-6)


@pytest.mark.parametrize("form", FORMS)
def test_every_form_is_drawn_with_its_tracks(store, saved, tmp_path, form):
    assert_shows(dscan.plot(saved / form / form), store.genotypes())
    (tmp_path / "genes.bed").write_text("1\t150\t600\tGENE\n")
    p = pd.Series([1e-9, 0.1, 0.01], ["=1+1", '"v1', "007"])
    figure = dscan.plot(
        saved / form / form, region="1:1-900", stats=p, genes=tmp_path / "genes.bed"
    )
    assert_shows(figure, store.genotypes(region="1:1-900"))
    *_, of_genes, of_p = figure.axes[0].child_axes[:4]
    assert [text.get_text() for text in of_genes.texts] == ["GENE"]
    assert "=1+1" in [text.get_text() for text in of_p.texts]


@pytest.mark.parametrize("form", FORMS[:3])
def test_a_matrix_in_the_order_of_statistics_is_drawn_by_position(store, tmp_path, form):
    stats = pd.DataFrame({"SNP": IDS[::-1], "A1": ["A", "G"] * 10, "A2": ["G", "A"] * 10, "Z": 1})
    dscan.ld_matrix(store, tmp_path / form, stats=stats, dtype="float32")
    assert_shows(dscan.plot(tmp_path / form), store.genotypes())


def test_the_command_draws_a_zarr(saved, tmp_path):
    done = run("plot", saved / "m.zarr/m.zarr", "-o", tmp_path / "m.png")
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "m.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("form", FORMS[:3])
def test_two_regions_are_refused(store, tmp_path, form):
    dscan.ld_matrix(store, tmp_path / form, region="1:1-1000", region_b="1:1001-2000")
    with pytest.raises(InputError, match="pairs two"):
        dscan.plot(tmp_path / form)


DAMAGE = {
    "lost": lambda path: path.unlink(),
    "empty": lambda path: path.write_bytes(b""),
    "cut": lambda path: path.write_bytes(path.read_bytes()[: path.stat().st_size // 2]),
    "zeros": lambda path: path.write_bytes(
        path.read_bytes()[: path.stat().st_size // 2].ljust(path.stat().st_size, b"\0")
    ),
    "noise": lambda path: path.write_bytes(np.random.default_rng(0).bytes(300)),
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("form", FORMS)
def test_damage_to_any_file_that_is_needed_is_an_input_error(saved, tmp_path, form, damage):
    shutil.copytree(saved / form, tmp_path, dirs_exist_ok=True)
    unneeded = ("sample_id", "variant_index", "variant_counted", "variant_missing")
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert len(files) > 1
    for path in files:
        if not path.parent.name.startswith(unneeded):
            content = path.read_bytes()
            DAMAGE[damage](path)
            with pytest.raises(InputError, match=r"ld-matrix|damaged|not exist|not a genotype"):
                dscan.plot(tmp_path / form)
            path.write_bytes(content)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("\tpos\t", "\tbp\t", "pos"),
        ("\t300\t", "\tNA\t", "NA"),
        ("\t300\t", "\t1e30\t", "1e30"),
        ("\tv5\t", "\t", "columns"),
    ],
)
def test_an_edited_table_of_variants_is_refused(saved, tmp_path, old, new, message):
    shutil.copytree(saved / "m.npy", tmp_path, dirs_exist_ok=True)
    table = tmp_path / "m.variants.tsv"
    table.write_text(table.read_text().replace(old, new))
    with pytest.raises(InputError, match=rf"m\.variants\.tsv.*{message}"):
        dscan.plot(tmp_path / "m.npy")


@pytest.mark.parametrize(
    "values", [np.eye(19), np.ones(20), np.eye(20).astype(str), np.eye(20).astype(object)]
)
def test_another_array_is_not_drawn_under_these_variants(saved, tmp_path, values):
    shutil.copytree(saved / "m.npy", tmp_path, dirs_exist_ok=True)
    np.save(tmp_path / "m.npy", values)
    with pytest.raises(InputError, match="make it again"):
        dscan.plot(tmp_path / "m.npy")
