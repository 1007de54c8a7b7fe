"""Whole commands, start-up included, beside PLINK on the same two threads."""

import shutil
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pandas
import pyarrow.parquet as pq

import dscan as library
from benchmarks import data, peers
from benchmarks.timing import Run, Word, dscan, row, timed
from dscan.options.declare import flag_of

THREADS = 2


def gwas(folder: Path) -> None:
    study, out = data.gwas(folder), folder / "result"
    ours = dscan("epistasis", study.store, "-o", out, "--threads", THREADS, repeats=3)
    info = library.open_result(out).info()
    check_planted("gwas", study, out, info["threshold"]["statistic"])
    _compare("gwas", ours, study, ["--fast-epistasis", "boost"], "55")
    dscan("epistasis", study.store, "-o", out, "--threads", 1)
    gain = library.open_result(out).info()["seconds"] / info["seconds"]
    row("gwas", "two threads against one, scan alone", f"{gain:.2f}", "1.7")
    half = dscan(
        "epistasis", study.store, "-o", out, "--threads", THREADS, "--region", "1:1-20000000"
    )
    _memory("gwas", ours, f"{half.megabytes:.0f} MB with a quarter of the pairs")


def tests(folder: Path) -> None:
    """The other tests on gwas, in turns with chi8, so that a drift in speed falls on all."""
    study, out = data.gwas(folder), folder / "result"
    scan: list[Word] = ["epistasis", study.store, "-o", out, "--threads", THREADS]
    cases: dict[str, tuple[list[Word], str]] = {
        "chi8": ([], ""),
        "odds-ratio": (["--test", "odds-ratio"], "0.8"),
        "correlation": (["--test", "correlation"], "0.8"),
        "boost": (["--test", "boost"], "0.5"),
        "`--top 10000`": (["--top", 10_000], "0.85"),
        "boost, `--top 10000`": (["--test", "boost", "--top", 10_000], "0.85 of boost's"),
    }
    turns = [[dscan(*scan, *flags) for flags, _ in cases.values()] for _ in range(3)]
    runs = {
        name: sorted(own, key=lambda run: run.seconds)[1]
        for name, own in zip(cases, zip(*turns, strict=True), strict=True)
    }
    chi8 = runs.pop("chi8").seconds
    for name, run in runs.items():
        figure = f"{chi8 / run.seconds:.2f} ({run.seconds:.1f} s, {chi8:.1f} s)"
        row("tests", f"{name}: speed against chi8", figure, cases[name][1])
    _compare("tests (boost)", runs["boost"], study, ["--fast-epistasis", "boost"], "about 20")


def marginal(folder: Path) -> None:
    """What `--marginal interacting` costs. The scans take turns."""
    plain, mixed, out = data.gwas(folder).store, data.with_marginal(folder).store, folder / "result"
    scans: list[list[Word]] = [[plain, "--marginal", "drop", "--ld-width", 100], [plain], [mixed]]
    turns = [
        [dscan("epistasis", *scan, "-o", out, "--threads", THREADS).seconds for scan in scans]
        for _ in range(5)
    ]
    dropping, usual, with_marginal = np.median(turns, axis=0)
    count = library.open_result(out).info()["marginal"]["count"]
    figure = f"{usual / dropping:.2f} ({usual:.1f} s, {dropping:.1f} s)"
    row("marginal", "gwas: time against that with `--marginal drop`", figure, "1")
    figure = f"{with_marginal / usual:.2f} ({with_marginal:.1f} s, {usual:.1f} s)"
    row("marginal", f"with {count} marginal variants: time against gwas", figure, "at most 1.15")


def crohns(folder: Path) -> None:
    """The size of the Chi8 paper's Crohn's study, in full, beside gwas."""
    rates, out = [], folder / "result"
    for study, repeats in ((data.gwas(folder), 3), (data.crohns(folder), 1)):
        ours = dscan("epistasis", study.store, "-o", out, "--threads", THREADS, repeats=repeats)
        info = library.open_result(out).info()
        rates.append(info["pairs_tested"] / ours.seconds)
    check_planted("crohns", study, out, info["threshold"]["statistic"])
    figure = f"{rates[1] / rates[0]:.2f} ({rates[1]:.3g} pairs/s; {ours.seconds:.0f} s in all)"
    row("crohns", "pair rate against that of gwas", figure, "1")
    _memory("crohns", ours, target="under 2,000 MB")


def kg(folder: Path, vcf: Path) -> None:
    study, out = data.chr20(folder, vcf, copies=4), folder / "result"
    ours = dscan("ld", study.store, "-o", out, "--min-r2", 0.8, "--threads", THREADS, repeats=3)
    _compare("kg", ours, study, ["--r2", "inter-chr", "--ld-window-r2", 0.8], "300")
    peers.race("kg", ours, study, 0.8, None, THREADS)
    _memory("kg", ours)


def wide(folder: Path) -> None:
    study, out = data.wide(folder), folder / "result"
    ours = dscan("ld", study.store, "-o", out, "--threads", THREADS, repeats=3)
    check_planted("wide", study, out, 0.2)
    _compare("wide", ours, study, ["--r2", "inter-chr", "--ld-window-r2", 0.2], "50")
    peers.race("wide", ours, study, 0.2, None, THREADS)
    _memory("wide", ours, target="")


def window(folder: Path, vcf: Path) -> None:
    study, out = data.chr20(folder, vcf, copies=1), folder / "result"
    scan: list[Word] = ["ld", study.store, "-o", out, "--min-r2", 0, "--threads", THREADS]
    fewer = dscan(*scan, "--window-kb", 25)
    few_hits = library.open_result(out).info()["hits"]
    ours = dscan(*scan, "--window-kb", 100, repeats=3)
    hits = library.open_result(out).info()["hits"]
    job: list[Word] = ["--r2", "--ld-window", 10**6, "--ld-window-kb", 100, "--ld-window-r2", 0]
    _compare("window", ours, study, job, "3")
    peers.race("window", ours, study, 0, 100, THREADS)
    _memory("window", ours, f"{hits:,} hits; {fewer.megabytes:.0f} MB with {few_hits:,}")


def decay(folder: Path, vcf: Path) -> None:
    """Against writing the pairs that it averages, with which it must agree."""
    study, out, table = data.chr20(folder, vcf, copies=1), folder / "result", folder / "decay.tsv"
    how: list[Word] = [study.store, "--window-kb", 100, "--threads", THREADS]
    scan = dscan("ld", *how, "-o", out, "--min-r2", 0, repeats=3)
    ours = dscan("ld-decay", *how, "-o", table, repeats=3)
    hits = pq.read_table(out, columns=["pos_a", "pos_b", "r2"]).to_pandas()
    bins = np.minimum((hits.pos_b - hits.pos_a) // 1000, 99)
    expected = hits.r2.groupby(bins).agg(["size", "mean"])
    found = pandas.read_csv(table, sep="\t")
    if found.pairs.tolist() != expected["size"].tolist():
        raise RuntimeError("decay: its pairs are not those of the hit table")
    error = np.abs(found.mean_r2.to_numpy() - expected["mean"].to_numpy()).max()
    row("decay", "greatest difference from the binned hit table", f"{error:.0e}", "rounding")
    figure = f"{ours.seconds / scan.seconds:.2f} ({ours.seconds:.1f} s, {scan.seconds:.1f} s)"
    row("decay", "time, picture included, against that of window", figure)
    _memory("decay", ours, target="")


def start(folder: Path) -> None:
    study = data.tiny(folder)
    for scan in ("epistasis", "ld"):
        # In turns, so that a drift in the machine's speed falls on both.
        turns = [
            (
                dscan(scan, study.store, "-o", folder / "result").seconds,
                timed(sys.executable, "-c", "import distributed, pyarrow.parquet").seconds,
            )
            for _ in range(11)
        ]
        ours, imports = (sorted(times)[len(turns) // 2] for times in zip(*turns, strict=True))
        figure = f"{ours / imports:.2f} ({ours:.2f} s, {imports:.2f} s)"
        row("start", f"`dscan {scan}` against importing Dask", figure, "at most 1.3")


def region_pairs(folder: Path) -> None:
    """As in Figure 4 of the quickLD paper."""
    study, out, listed = data.many(folder), folder / "result", folder / "pairs.txt"
    rng = np.random.default_rng(7)
    sizes = rng.integers(1000, 10_001, (1000, 2))
    firsts = rng.integers(1, study.variants - sizes)
    lines = [
        " ".join(
            f"1:{1000 * first}-{1000 * (first + size - 1)}"
            for first, size in zip(*pair, strict=True)
        )
        for pair in zip(firsts, sizes, strict=True)
    ]

    def scan(count: int) -> tuple[float, float]:
        listed.write_text("\n".join(lines[:count]))
        how: list[Word] = ["--pairs", listed] if count else []
        run = dscan("ld", study.store, "-o", out, "--threads", THREADS, *how)
        return library.open_result(out).info()["pairs_tested"] / run.seconds, run.megabytes

    (whole, _), (_, few_megabytes), (rate, megabytes) = map(scan, (0, 10, 1000))
    figure = f"{rate / whole:.2f} ({rate:.3g} and {whole:.3g} pairs/s)"
    row("pairs", "1,000 region pairs: rate against one region's", figure, "0.7")
    figure = f"{megabytes / few_megabytes:.2f} ({megabytes:.0f} MB, {few_megabytes:.0f} MB)"
    row("pairs", "peak memory against that of 10", figure, "1")


def dry_run(folder: Path) -> None:
    """Each projection against the run that follows it."""
    out, wide = folder / "result", data.wide(folder).store
    dense = {"region": "1:1-6000000", "max_p": 0.2}
    cases: list[tuple[str, str, Path, dict[str, Any]]] = [
        ("gwas", "epistasis", data.gwas(folder).store, {}),
        ("gwas, a fifth of the pairs hits", "epistasis", data.gwas(folder).store, dense),
        ("wide", "ld", wide, {}),
        ("wide, `--memory 650MB`", "ld", wide, {"memory": "650MB"}),
    ]
    for name, kind, store, options in cases:
        options["threads"] = THREADS
        guess = getattr(library, kind)(store, out, dry_run=True, overwrite=True, **options)
        flags = [word for key, value in options.items() for word in (flag_of(key), value)]
        peak = dscan(kind, store, "-o", out, *flags).megabytes
        info = library.open_result(out).info()
        written = sum(part.stat().st_size for part in out.glob("*.parquet"))
        figure = (
            f"time {guess.seconds / info['seconds']:.2f}, hits {guess.hits / info['hits']:.2f}, "
            f"bytes {guess.bytes / written:.2f}, memory {guess.memory / 1e6 / peak:.2f} "
            f"(peak {peak:.0f} MB)"
        )
        row("dry-run", f"{name}: projected against measured", figure, "memory at least 1")


def _compare(name: str, ours: Run, study: data.Study, job: list[Word], target: str) -> None:
    if not shutil.which("plink1.9"):
        row(name, "seconds; plink1.9 is not installed", f"{ours.seconds:.1f}")
        return
    out = study.folder / "plink"
    job = [*job, "--bfile", study.bfile, "--threads", THREADS, "--out", out]
    peer = timed("plink1.9", *job, repeats=peers.repeats_of(study))
    for report in study.folder.glob("plink.*"):
        report.unlink()
    peers.compare(name, "PLINK 1.9", ours, study, peer.seconds, target)


def _memory(name: str, run: Run, beside: str = "", target: str = "under 1,000 MB") -> None:
    row(name, "peak memory", f"{run.megabytes:.0f} MB" + (f" ({beside})" if beside else ""), target)


def check_planted(name: str, study: data.Study, out: Path, threshold: float) -> None:
    hits = library.open_result(out).to_arrow()
    found = set(zip(hits["index_a"].to_pylist(), hits["index_b"].to_pylist(), strict=True))
    wrong = [(a, b, x) for a, b, x in study.planted if ((a, b) in found) != (x >= threshold)]
    if wrong:
        raise RuntimeError(f"{name}: planted pairs on the wrong side of {threshold}: {wrong}")
    above = [x for _, _, x in study.planted if x >= threshold]
    near = sum(x < 1.05 * threshold for x in above)
    figure = f"all {len(above):,}, {near} of them within 5% of it"
    row(name, "planted pairs above the threshold that are found", figure, "all")
