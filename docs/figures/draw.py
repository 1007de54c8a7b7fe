"""Draws the manual's figures: python docs/figures/draw.py VCF, with chr20 of the 1000 Genomes.

The genotypes are real. The traits and the genes are made up.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from PIL import Image
from scipy.special import ndtr

import dscan


def save(name: str, figure: Figure) -> None:
    """Save a figure beside this script, as a PNG of few colours."""
    path = Path(__file__).with_name(f"{name}.png")
    figure.savefig(path, dpi=130)
    Image.open(path).convert("RGB").quantize(128, Image.Quantize.FASTOCTREE).save(path)


def draw_ld(store: dscan.Store, folder: Path) -> None:
    """Draw the pictures of LD, with a made-up trait and made-up genes."""
    region = "20:288000-410000"
    rng = np.random.default_rng(0)
    variants = store.variants(region=region)
    counts = store.genotypes(region=region)
    trait = 0.3 * counts[variants.id == "rs12481060"][0] + rng.normal(size=store.n_samples)
    z = np.corrcoef(counts + rng.normal(0, 1e-9, counts.shape), trait)[-1, :-1] * len(trait) ** 0.5
    genes = [(295, 318, "+"), (327, 361, "-"), (352, 372, "+"), (385, 402, "-")]
    (folder / "genes.bed").write_text(
        "".join(
            f"20\t{a}000\t{b}000\tgene_{n}\t0\t{strand}\t0\t0\t0\t4\t600,400,400,900\t"
            f"0,{(b - a) * 300},{(b - a) * 600},{(b - a) * 1000 - 900}\n"
            for n, (a, b, strand) in enumerate(genes, 1)
        )
    )
    tracks = {"stats": variants.assign(p=2 * ndtr(-abs(z))), "genes": folder / "genes.bed"}
    save("region", store.plot(region=region, maf=0.05, **tracks))
    save("variants", store.plot(region="20:346700-348000", maf=0.05))
    sides = {"region": "20:200000-400000", "region_b": "20:280000-480000"}
    save("two-regions", dscan.ld(store, maf=0.05, min_r2=0.1, **sides).plot())


def draw_epistasis(folder: Path) -> None:
    """Draw the pictures of epistasis, from a simulated study."""
    study = {"variants": 6000, "contigs": 12, "ld_block": 25, "ld_model": "genealogy", "seed": 2}
    bed = dscan.simulate(folder / "s.bed", planted_pairs=3, maf=0.5, heritability=0.03, **study)
    hits = dscan.epistasis(bed.path, top=30)
    save("arcs", hits.plot())
    save("table", hits.plot(rank=1))
    save("map", dscan.epistasis(bed.path, max_p=1e-3).plot())
    store = dscan.import_genotypes(bed.path, folder / "s.zarr")
    rng = np.random.default_rng(0)
    a, b = store.genotypes(variants=["planted_a", "planted_b"]) - 1
    trait = pd.Series(0.4 * a * b + rng.normal(size=len(a)), store.samples)
    hits = dscan.epistasis(store, pheno=trait, top=2000)
    save("qq", hits.plot(kind="qq"))
    save("means", hits.plot(rank=1))


with tempfile.TemporaryDirectory() as name:
    draw_ld(dscan.import_genotypes(sys.argv[1], Path(name, "store")), Path(name))
    draw_epistasis(Path(name))
