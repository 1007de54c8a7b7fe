"""Finding the best hits, or one by its rank or by its variants' IDs."""

from functools import reduce
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from dscan.messages.display import counted
from dscan.messages.errors import InputError
from dscan.results.rows import Rows

Hit = dict[str, Any]


def best_hits(rows: Rows, most: int) -> list[Hit]:
    """Best first."""
    order, names = rows.table.best_first, rows.table.schema.names
    best = rows.table.schema.empty_table()
    for batch in rows.read(names):
        best = pa.concat_tables([best, pa.Table.from_batches([batch.select(names)])])
        if len(best) > 2 * most:
            best = best.take(pc.select_k_unstable(best, most, order))
    return list(best.sort_by(order).slice(0, most).to_pylist())


def hit_of_rank(rows: Rows, rank: int) -> Hit:
    order = rows.table.best_first
    keys = [name for name, _ in order]
    best = rows.table.schema.empty_table().select(keys)
    for batch in rows.read(keys):
        best = pa.concat_tables([best, pa.Table.from_batches([batch.select(keys)])])
        if len(best) > 2 * rank:
            best = best.take(pc.select_k_unstable(best, rank, order))
    if len(best) < rank:
        remedy = f"Give a --rank up to {len(best)}" if len(best) else "Scan with a higher --max-p"
        raise InputError(
            f"There is no hit of rank {rank:,} among {counted(len(best), 'hit')}. {remedy}."
        )
    (key,) = best.sort_by(order).slice(rank - 1, 1).to_pylist()
    for batch in rows.read(rows.table.schema.names):
        same = (pc.equal(batch[name], key[name]) for name in keys)
        if len(found := batch.filter(reduce(pc.and_, same))):
            return dict(found.to_pylist()[0])
    raise InputError(f"{rows.folder} changed while it was read. Run the same command again.")


def hit_of_ids(rows: Rows, pair: str) -> Hit:
    """`pair` is the two IDs in either order, joined by a comma."""
    hits: dict[frozenset[tuple[Any, ...]], Hit] = {}
    for batch in rows.read(rows.table.schema.names):
        a, b = batch["id_a"], batch["id_b"]
        named = (pc.equal(pc.binary_join_element_wise(*ids, ","), pair) for ids in ((a, b), (b, a)))
        for hit in batch.filter(pc.or_(*named)).to_pylist():
            # Two region pairs may hold the same hit, and either way round.
            variants = ((hit[f"index_{side}"], hit[f"id_{side}"]) for side in "ab")
            hits.setdefault(frozenset(variants), hit)
            if len(hits) > 1:
                raise InputError(f"Several hits have the IDs {pair}. Choose one with --rank.")
    if not hits:
        raise InputError(
            f"No hit has the IDs {pair}, and only hits keep their tables. Take the IDs from "
            "`dscan export`, use --rank, or scan that pair with --max-p 1."
        )
    return next(iter(hits.values()))
