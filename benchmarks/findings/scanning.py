"""Scans and refines a scenario's traits, and prints a line of JSON for each.

    python scanning.py PANEL.npz TRAITS.json

It runs as a script and uses only the public API, so that any release's interpreter can run it.
"""

import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import dscan

# A test that is far off can give a million hits, and the best of them show that as well as all.
_MAX_REFINED = 1000


def scan(store: dscan.Store, options: dict[str, Any]) -> dict[str, Any]:
    """Return a trait's number of hits, whether only the best were refined, and its findings."""
    with tempfile.TemporaryDirectory() as folder:
        hits = dscan.epistasis(store, f"{folder}/hits", **options)
        count = hits.info()["hits"]
        is_capped = count > _MAX_REFINED
        if is_capped:
            hits = dscan.epistasis(store, f"{folder}/best", top=_MAX_REFINED, **options)
        findings = []
        if count:
            table = dscan.refine(hits, f"{folder}/refined").to_pandas()
            leads = table[table.is_lead & table.is_significant]
            findings = leads[["id_a", "id_b"]].astype(int).to_numpy().tolist()
    return {"hits": count, "is_capped": is_capped, "findings": findings}


def main(panel_file: str, traits_file: str) -> None:
    """Scan the panel with each set of keywords that the traits' file lists."""
    panel = np.load(panel_file)
    # A store sorts its variants, so their IDs carry their indexes in the panel.
    ids = np.arange(len(panel["positions"])).astype(str)
    store = dscan.from_array(
        panel["genotypes"], contigs=panel["contigs"], positions=panel["positions"], ids=ids
    )
    for options in json.loads(Path(traits_file).read_text()):
        print(json.dumps(scan(store, options)), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
