"""Finding the best hits, or one by its rank or by its variants' IDs."""

from functools import reduce
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from dscan.messages.display import counted
from dscan.messages.errors import InputError
from dscan.results.records import Hit
from dscan.results.rows import Rows


def best_hits(rows: Rows, most: int) -> list[Hit]:
    """Return at most so many of the best hits, best first."""
    return list(_best_rows(rows, rows.table.schema.names, most).to_pylist())


def _best_rows(rows: Rows, columns: list[str], most: int) -> pa.Table:
    """Return these columns of the best hits, best first, holding few others on the way."""
    order = rows.table.best_first
    best = rows.table.schema.empty_table().select(columns)
    for batch in rows.read(columns):
        best = pa.concat_tables([best, pa.Table.from_batches([batch.select(columns)])])
        if len(best) > 2 * most:
            best = best.take(pc.select_k_unstable(best, most, order))
    return best.sort_by(order).slice(0, most)


def hit_of_rank(rows: Rows, rank: int) -> Hit:
    """Return the hit that --rank names, where 1 is the best."""
    # The rank may be large, so only the columns of the order are held, and then the row is sought.
    key_columns = [name for name, _ in rows.table.best_first]
    best = _best_rows(rows, key_columns, rank)
    if len(best) < rank:
        remedy = f"Give a --rank up to {len(best)}" if len(best) else "Scan with a higher --max-p"
        raise InputError(
            f"There is no hit of rank {rank:,} among {counted(len(best), 'hit')}. {remedy}."
        )
    (key,) = best.slice(rank - 1).to_pylist()
    for batch in rows.read(rows.table.schema.names):
        has_key = reduce(pc.and_, (pc.equal(batch[name], key[name]) for name in key_columns))
        matching = batch.filter(has_key)
        if len(matching):
            return dict(matching.to_pylist()[0])
    raise InputError(f"{rows.folder} changed while it was read. Run the same command again.")


def hit_of_ids(rows: Rows, pair: str) -> Hit:
    """Return the hit of two variant IDs, which `pair` has in either order, joined by a comma."""
    hits: dict[frozenset[tuple[Any, ...]], Hit] = {}
    for batch in rows.read(rows.table.schema.names):
        a_then_b = pc.binary_join_element_wise(batch["id_a"], batch["id_b"], ",")
        b_then_a = pc.binary_join_element_wise(batch["id_b"], batch["id_a"], ",")
        is_named = pc.or_(pc.equal(a_then_b, pair), pc.equal(b_then_a, pair))
        for hit in batch.filter(is_named).to_pylist():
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
