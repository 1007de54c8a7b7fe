"""The parts of a summary that all analyses share."""

from collections import Counter
from typing import Any

from dscan.messages.display import counted, listing

Info = dict[str, Any]
"""What `dscan info --json` prints."""

REMOVED = {
    "not_in_every_input": "not in every input",
    "not_in_list": "not in the list",
    "not_in_group": "not in the group",
    "excluded": "excluded",
    "no_phenotype": "without a phenotype",
    "no_stratum": "without a stratum",
    "no_covariate": "without a covariate",
    "status_determined": "whose status the covariates give",
    "outside_regions": "outside the regions or sets",
    "nonautosomal": "on sex chromosomes or organelles",
    "not_varying": "that do not vary",
    "missing_rate": "above --max-missing-rate",
    "hwe": "below --hwe",
    "maf": "below --maf",
    "mac": "below --min-mac",
    "unplaced": "unplaced, at position 0 or on contig 0",
}


def describe_study(info: Info) -> list[tuple[str, str]]:
    """What is known before any pair is scanned."""
    input = info["input"]
    facts = [("Input", listing([input["path"], *input.get("joined_paths", [])], 3))]
    facts += [("", path) for path in input["further_paths"]]
    facts += [("Import", f"{note}: {count:,}") for note, count in info["import_notes"].items()]
    facts += [(name.title(), describe_used(info[name])) for name in ("samples", "variants")]
    if contigs := info.get("contigs_description"):
        facts.append(("Contigs", contigs))
    if method := info.get("method_description"):
        facts.append(("Method", method))
    facts += describe_covariates(info)
    if listed := info.get("region_pairs"):
        facts.append(("Regions", counted(len(listed), "region pair")))
    if (unplaced := info.get("unplaced_variants")) and not info["variants"]["removed"]["unplaced"]:
        facts.append(("Unplaced", f"{counted(unplaced, 'variant')} at position 0 or on contig 0"))
    if close := info.get("pairs_too_close"):
        facts.append(("Distance", f"{counted(close, 'pair')} left out by --min-distance-kb"))
    return facts


def describe_used(counts: Info) -> str:
    text = f"{counts['used']:,} of {counts['total']:,} used"
    if "cases" in counts:
        text += f": {counted(counts['cases'], 'case')}, {counted(counts['controls'], 'control')}"
    removed = [f"{n:,} {REMOVED[reason]}" for reason, n in counts["removed"].items() if n]
    return text + (f"; left out: {', '.join(removed)}" if removed else "")


def name_variant(variant: Info, suffix: str = "") -> str:
    """From its `id`, `chrom` and `pos`, each with `suffix` after it."""
    name, chrom, pos = (variant[key + suffix] for key in ("id", "chrom", "pos"))
    return f"{chrom}:{pos}" if name == "." else f"{name} ({chrom}:{pos})"


def name_pair(hit: Info) -> str:
    return f"{name_variant(hit, '_a')} x {name_variant(hit, '_b')}"


def describe_devices(workers: list[tuple[str, int]]) -> str:
    """From each worker's device and threads."""
    return "; ".join(
        (f"{count} x " if count > 1 else "") + f"{device}, {counted(threads, 'thread')}"
        for (device, threads), count in Counter(workers).items()
    )


def covariate_names(info: Info) -> list[str]:
    columns = (info.get("covariates") or {}).get("columns", ())
    names = [column["name"] for column in columns if not column["left_out"]]
    return names + ([counted(info["pcs"], "principal component")] if info.get("pcs") else [])


def describe_covariates(info: Info) -> list[tuple[str, str]]:
    texts = [f"those of the scan: {info['scan_covariates']}"] if info.get("scan_covariates") else []
    if table := info.get("covariates"):
        texts += [table["source"] + unmatched(table), *map(_covariate, table["columns"])]
    if pcs := info.get("pcs"):
        texts.append(counted(pcs, "principal component"))
    return [("" if place else "Covariates", text) for place, text in enumerate(texts)]


def _covariate(column: Info) -> str:
    if column["left_out"]:
        return f"{column['name']}: left out, as it is {column['left_out']}"
    if column["type"] == "numeric":
        read = "numbers between {:.12g} and {:.12g}".format(*column["range"])
    else:
        read = f"{len(column['categories']):,} categories ({listing(column['categories'], 8)})"
    missing = f"; missing for {counted(column['missing'], 'sample')}" * bool(column["missing"])
    return f"{column['name']}: {read}{missing}"


def unmatched(table: Info) -> str:
    """What to say after the name of a table of samples."""
    absent, rows = table["samples_not_in_file"], table["unmatched_rows"]
    text = f"; {counted(absent, 'sample')} not in the file" * bool(absent)
    return text + f"; {counted(rows, 'row')} matched no sample" * bool(rows)
