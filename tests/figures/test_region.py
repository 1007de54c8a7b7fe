"""A region's heatmap and tracks, against NumPy."""

import shutil

import numpy as np
import pandas as pd
import pytest
from matplotlib.collections import PathCollection
from matplotlib.figure import Figure

import dscan
from dscan import InputError
from tests.figures.looking import Looking, cells_of, overlapping_texts


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("region")
    study = {"variants": 400, "cases": 150, "controls": 150, "ld_block": 12, "contigs": 2}
    made = dscan.simulate(folder / "in.bed", ld_model="genealogy", **study)
    return dscan.import_genotypes(made.path, folder / "store")


def r2_of(store, **subset):
    """Return the r2 of a subset of variants below the diagonal, and NaN elsewhere."""
    r2 = np.corrcoef(store.genotypes(**subset)) ** 2
    return np.where(np.tri(len(r2), k=-1), r2, np.nan)


def test_a_store_a_result_and_a_matrix_show_every_pair(store):
    region = "1:1-20000"
    for source in (store, dscan.ld(store, min_r2=0.8), dscan.ld_matrix(store, region="1")):
        np.testing.assert_allclose(
            cells_of(source.plot(region=region)), r2_of(store, region=region), atol=1e-7
        )
    seen = Looking(store.plot(region=region, blocks="none"))
    r2 = r2_of(store, region=region)
    names = store.variants(region=region).id
    assert all(name in seen.words for name in names)
    j, i = np.unravel_index(np.nanargmax(r2), r2.shape)
    colour = seen.axes.images[0].to_rgba(r2[j, i])[:3]
    np.testing.assert_allclose(seen.at((i + j) / 2, j - i + 0.65), 255 * np.array(colour), atol=2)


def test_dprime_covers_the_pairs_that_are_no_hits(store):
    every = dscan.ld(store, region="1:1-30000", method="ml", min_r2=0).to_pandas()
    drawn = cells_of(dscan.ld(store, min_r2=0.9).plot(region="1:1-30000", statistic="dprime"))
    np.testing.assert_allclose(drawn[every.index_b, every.index_a], every.dprime.abs(), atol=1e-9)


@pytest.mark.parametrize(("aggregate", "pool"), [("max", np.nanmax), ("mean", np.nanmean)])
def test_a_cell_of_several_pairs_has_their_highest_or_mean(store, monkeypatch, aggregate, pool):
    monkeypatch.setattr("dscan.figures.content.region.MOST_CELLS", 50)
    drawn = cells_of(dscan.ld(store, region="1").plot(aggregate=aggregate))
    runs = r2_of(store, region="1").reshape(50, 4, 50, 4).swapaxes(1, 2)
    lower = np.tril_indices(50)
    np.testing.assert_allclose(drawn[lower], pool(runs[lower], axis=(1, 2)), atol=1e-9)


def test_what_is_cut_off_is_told(store):
    beyond = np.nanmax(np.tril(r2_of(store, region="1"), -10))
    words = Looking(store.plot(region="1", depth=9)).words
    assert "Pairs 10 or more variants apart are cut off" in words
    assert f"the highest is {beyond:.2f}" in words


def test_without_its_genotypes_a_result_draws_its_rows(store, tmp_path):
    shutil.copytree(store.path, tmp_path / "copy")
    result = dscan.ld(tmp_path / "copy", min_r2=0.3)
    shutil.rmtree(tmp_path / "copy")
    r2 = r2_of(store, region="2")
    np.testing.assert_allclose(cells_of(result.plot(region="2")), np.where(r2 >= 0.3, r2, np.nan))
    with pytest.raises(InputError, match="A mean needs every pair"):
        result.plot(region="2", aggregate="mean")


def test_outlines_are_the_blocks(store):
    blocks = dscan.ld_blocks(store, region="1").to_pandas()
    positions = store.variants().pos
    (lines,) = (c for c in store.plot(region="1").axes[0].collections if c.get_label() == "blocks")
    ends = [
        [positions[line[0, 0] + 0.5], positions[line[1, 1] - 0.5]] for line in lines.get_segments()
    ]
    assert ends == blocks[["BP1", "BP2"]].to_numpy().tolist() != []


GENES = {
    "gff3": "##gff-version 3\nchr1\tx\tgene\t2001\t9000\t.\t-\t.\tID=g;Name=%24A%3B1$\n"
    "chr1\tx\tmRNA\t2001\t9000\t.\t-\t.\tID=t;Parent=g\n"
    "chr1\tx\texon\t2001\t3000\t.\t-\t.\tParent=t\nchr1\tx\texon\t8001\t9000\t.\t-\t.\tParent=t\n",
    "gtf": '1\tx\texon\t2001\t3000\t.\t-\t.\tgene_id "g"; gene_name "$A;1$";\n'
    '1\tx\texon\t8001\t9000\t.\t-\t.\tgene_id "g"; gene_name "$A;1$";\n',
    "bed": "1\t2000\t9000\t$A;1$\t0\t-\t2000\t9000\t0\t2\t1000,1000,\t0,6000,\n",
}


@pytest.mark.parametrize("kind", GENES)
def test_tracks_show_the_genes_and_each_variants_p_and_r2_with_the_lead(store, tmp_path, kind):
    (genes := tmp_path / f"genes.{kind}").write_text(GENES[kind])
    variants = store.variants(region="1:1-50000")
    p = pd.Series(np.random.default_rng(0).uniform(1e-4, 1, 50), variants.id)
    p.iloc[7] = 1e-12
    figure = store.plot(region="1:1-50000", stats=p[::-1], genes=genes)
    _, of_genes, of_p, *_ = figure.axes[0].child_axes[1:]
    exons = [path.vertices[[0, 2], 0].tolist() for path in of_genes.collections[1].get_paths()]
    assert (exons, of_genes.texts[0].get_text()) == ([[2001, 3001], [8001, 9001]], "←$A;1$")
    dots, lead = of_p.findobj(PathCollection)[:2]
    order = dots.get_offsets()[:, 0].argsort()
    np.testing.assert_allclose(dots.get_offsets()[order], np.c_[variants.pos, -np.log10(p)])
    r2 = np.corrcoef(store.genotypes(region="1:1-50000"))[7] ** 2
    np.testing.assert_allclose(dots.get_array()[order], r2, atol=1e-9)
    assert lead.get_offsets().tolist() == [[variants.pos[7], 12]]
    assert not overlapping_texts(figure)


def test_blocks_are_read_from_a_file_of_ld_blocks(store, tmp_path):
    def outlines(**options):
        (lines,) = store.plot(region="1", **options).findobj(lambda a: a.get_label() == "blocks")
        return [line.tolist() for line in lines.get_segments()]

    dscan.ld_blocks(store, tmp_path / "all.blocks.det")
    assert outlines(blocks=tmp_path / "all.blocks.det") == outlines() != []


def test_a_warning_about_the_samples_is_logged(store, caplog):
    store.plot(region="1:1-20000", samples=[*store.samples[:99], "nobody"])
    assert "1 name that the genotypes do not" in caplog.text


def test_it_draws_on_the_callers_axes(store):
    left, right = (figure := Figure()).subplots(1, 2)
    assert dscan.plot(store, region="1:1-20000", ax=right) is figure
    assert (len(left.images), len(right.images), figure.get_supxlabel()) == (0, 1, "")
    with pytest.raises(InputError, match=r"one chromosome.*--region"):
        store.plot()


@pytest.mark.parametrize("size", [(6.4, 4.8), (5.5, 4)])
def test_no_words_overlap_on_small_axes(store, tmp_path, size):
    (genes := tmp_path / "genes.bed").write_text(GENES["bed"])
    p = pd.Series(0.5, store.variants().id)
    figure = Figure(size)
    store.plot(ax=figure.subplots(), region="1:1-25000", stats=p, genes=genes)
    assert not overlapping_texts(figure)


def test_a_filter_is_told_and_spoils_no_mean(store):
    narrower = dscan.ld(store, region="1:1-50000", min_r2=0).filter(min_r2=0.8)
    for options in ({}, {"region": "1"}):
        assert "only of the pairs with r² ≥ 0.8" in Looking(narrower.plot(**options)).words
        with pytest.raises(InputError, match="without its filter"):
            narrower.plot(aggregate="mean", **options)
