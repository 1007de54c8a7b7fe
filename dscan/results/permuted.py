"""What the log holds of a scan's permutations, which all come before its own pairs."""

from collections.abc import Iterable, Mapping
from typing import Any

from dscan.results.manifest import Manifest
from dscan.tiles import Ranges

Permuted = dict[str, Any]
"""`tiles` and `pairs_done` as for the scan, and `best` for each permutation. Once all are done,
also `threshold` and `warnings`.

A tile's number is that in the scan, plus the scan's tiles for each earlier permutation.
"""


def none_done(manifest: Manifest) -> Permuted:
    # A refined result has its scan's options, but only a description of the permutations.
    count = manifest.scan == "epistasis" and manifest.options.get("permutations")
    return {"tiles": [], "pairs_done": 0, "best": [0.0] * count} if count else {}


def with_tasks(
    before: Permuted, tasks: Iterable[tuple[Ranges, int, Mapping[int, float]]]
) -> Permuted:
    """Each task has its tiles, its pairs, and a strength for each of its permutations."""
    done, pairs, best = [Ranges(before["tiles"])], before["pairs_done"], list(before["best"])
    for tiles, own_pairs, strengths in tasks:
        done.append(tiles)
        pairs += own_pairs
        for permutation, strength in strengths.items():
            # Which of two pairs that tie but for rounding is found depends on the tiling.
            best[permutation] = max(best[permutation], float(f"{strength:.12g}"))
    return {"tiles": Ranges.union(done).to_list(), "pairs_done": pairs, "best": best}


def describe(manifest: Manifest, permuted: Permuted) -> dict[str, Any]:
    """What to add to the result's `info`."""
    if not (permuted := permuted or none_done(manifest)):
        return {}
    each = manifest.grid["tiles"]
    done = sum(max(0, stop // each + -start // each) for start, stop in permuted["tiles"])
    progress = {
        "done": done,
        "pairs_done": permuted["pairs_done"],
        "best_neglog10_p": permuted["best"] if done == len(permuted["best"]) else None,
    }
    return {
        "permutations": manifest.study["permutations"] | progress,
        "threshold": permuted.get("threshold") or manifest.study["threshold"],
        "warnings": manifest.study["warnings"] + permuted.get("warnings", []),
    }


def share_done(manifest: Manifest, permuted: Permuted, pairs_done: int) -> float:
    """Of the pairs of the scan and of its permutations together."""
    scans = 1 + (manifest.options.get("permutations") or 0)
    return float((pairs_done + permuted.get("pairs_done", 0)) / (scans * manifest.pairs_tested))
