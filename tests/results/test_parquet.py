"""dscan's Parquet writer, against what pyarrow and DuckDB read and what pyarrow writes."""

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dscan.arrow import decoded
from dscan.results.parts import write_part
from dscan.results.parts.parquet import ParquetWriter


def coded(values, codes):
    return pa.DictionaryArray.from_arrays(pa.array(codes), pa.array(values))


def make_batch(rng, rows, distinct):
    """Make a batch of all column types, whose dictionaries hold repeats and unused values."""
    numbers = rng.integers(-distinct, distinct, 2 * distinct)
    words = [f"é{number}" * (number % 3) for number in numbers.tolist()]
    codes = rng.integers(0, len(numbers), rows)
    lengths = rng.integers(1, 10, rows)
    columns = {
        "index": coded(numbers, codes),
        "id": coded(words, codes),
        "chrom": coded(["1", "1"], codes % 2),
        "blank": pa.array([""] * rows),
        "ref": pa.array(words).take(codes),
        "n": pa.array(np.full(rows, 5008)),
        "near": pa.array(numbers[codes]),
        "far": pa.array(rng.integers(-(2**63), 2**63, rows)),
        "r2": pa.array(rng.normal(size=rows)),
        "freq": pa.array(rng.integers(0, 3, rows) / 7),
        "counts": pa.ListArray.from_arrays(
            np.cumsum([0, *lengths]), rng.integers(0, distinct, lengths.sum())
        ),
    }
    return pa.record_batch(columns)


def write(path, schema, groups):
    """Write each list of batches in `groups` as a row group."""
    with open(path, "wb") as file:
        writer = ParquetWriter(file, schema)
        for batches in groups:
            writer.write_group(batches)
        writer.close()


def bounds(path):
    """Return each numeric chunk's minimum and maximum, as text so that a zero's sign counts."""
    metadata = pq.read_metadata(path)
    chunks = [
        metadata.row_group(group).column(column)
        for group in range(metadata.num_row_groups)
        for column in range(metadata.num_columns)
    ]
    return [
        (c.path_in_schema, repr(c.statistics.min), repr(c.statistics.max), c.statistics.null_count)
        for c in chunks
        if c.physical_type != "BYTE_ARRAY"
    ]


@pytest.mark.parametrize(
    ("rows", "distinct", "groups"),
    [(1, 1, 0), (1, 1, 1), (7, 3, 16), (8, 100, 2), (1001, 300, 2), (30_001, 50_000, 1)],
)
def test_readers_find_what_pyarrow_would_have_written(tmp_path, rows, distinct, groups):
    rng = np.random.default_rng(rows)
    ours = tmp_path / "ours"
    theirs = tmp_path / "theirs"
    first, second = (make_batch(rng, rows, distinct) for _ in range(2))
    choices = [[first, first.slice(rows // 2), second, decoded(first).slice(rows // 3)], [second]]
    content = [choices[group % 2] for group in range(groups)]
    schema = decoded(first).schema
    write(ours, schema, content)
    with pq.ParquetWriter(theirs, schema) as writer:
        for batches in content:
            writer.write_table(pa.Table.from_batches(map(decoded, batches)))

    assert pq.ParquetFile(ours).schema.equals(pq.ParquetFile(theirs).schema)
    assert pq.read_table(ours).equals(pq.read_table(theirs))
    assert bounds(ours) == bounds(theirs)
    as_codes = pq.read_table(ours, read_dictionary=["id", "chrom", "ref"])
    assert as_codes.cast(schema).equals(pq.read_table(theirs).cast(schema))
    pd.testing.assert_frame_equal(pd.read_parquet(ours), pd.read_parquet(theirs))
    for condition in ("true", "index > 0 and r2 < 0", "id = '' and n = 5008"):
        found, expected = (
            duckdb.read_parquet(str(path)).filter(condition) for path in (ours, theirs)
        )
        assert (found.types, found.fetchall()) == (expected.types, expected.fetchall())


def test_floats_keep_their_bits_and_bounds_hide_no_row(tmp_path):
    groups = [[0.0, 1.0], [-1.0, -0.0], [np.nan, 2.0], [-np.inf, 5e-324, np.inf], [3.0, 4.0]]
    path = tmp_path / "part"
    batches = [pa.record_batch({"p": values}) for values in groups]
    write(path, batches[0].schema, [[batch] for batch in batches])
    assert pq.read_table(path)["p"].to_numpy().tobytes() == np.concatenate(groups).tobytes()
    metadata = pq.read_metadata(path)
    zeros = [metadata.row_group(group).column(0).statistics for group in (0, 1)]
    assert (repr(zeros[0].min), repr(zeros[1].max)) == ("-0.0", "0.0")
    assert pq.read_table(path, filters=[("p", "==", 2.0)])["p"].to_pylist() == [2.0]
    assert duckdb.read_parquet(str(path)).filter("p = 2").fetchall() == [(2.0,)]


def test_readers_skip_row_groups_by_their_bounds(tmp_path):
    import pyarrow.dataset as ds

    batches = [pa.record_batch({"pos": coded([30, 10, 20], [code])}) for code in range(3)]
    write(tmp_path / "part", decoded(batches[0]).schema, [[batch] for batch in batches])
    (part,) = ds.dataset(tmp_path / "part").get_fragments()
    assert [group.id for group in part.subset(ds.field("pos") == 20).row_groups] == [2]


@pytest.mark.parametrize("engine", ["pyarrow", "fastparquet"])
@pytest.mark.parametrize("distinct", [1, 256, 257, 65_536, 70_001])
def test_codes_of_every_width_are_read_back(tmp_path, engine, distinct):
    numbers = 1000 * (np.arange(70_001) % distinct)
    batch = pa.record_batch([numbers, numbers.astype(str)], ["pos_a", "id_a"])
    with (tmp_path / "part").open("wb") as file, write_part(file, batch.schema) as part:
        part.add(batch)
    read = pd.read_parquet(tmp_path / "part", engine=engine)
    assert {name: read[name].tolist() for name in read} == batch.to_pydict()


@pytest.mark.parametrize("distinct", [1, 2, 100, 700, 9000])
def test_figures_that_share_their_codes(tmp_path, distinct):
    rng = np.random.default_rng(distinct)
    batches = []
    for rows in (1003, 5, 8 * distinct):
        codes = pa.array(rng.integers(0, distinct, rows, np.int32))
        values = {name: rng.normal(size=distinct) for name in ("r", "r2", "freq_a")}
        values["d"] = rng.choice([0.0, -0.0, np.nan, 1.5], distinct)
        columns = {n: pa.DictionaryArray.from_arrays(codes, column) for n, column in values.items()}
        batches.append(pa.record_batch(columns))
    batches.insert(1, decoded(batches[0]))
    expected = pa.Table.from_batches(map(decoded, batches * 2)).to_pandas()
    write(
        path := tmp_path / "part.parquet",
        batches[1].schema,
        [batches, batches[:1], batches[1:2], batches[2:]],
    )
    for found in (
        pd.read_parquet(path),
        pd.read_parquet(path, engine="fastparquet"),
        duckdb.read_parquet(str(path)).df(),
    ):
        assert repr(found.to_numpy().tolist()) == repr(expected.to_numpy().tolist())


@pytest.mark.parametrize("distinct", [100, 20_000, 50_000])
def test_codes_take_no_more_room_than_the_figures_themselves(tmp_path, distinct):
    rng = np.random.default_rng(0)
    batch = pa.record_batch({"r2": coded(rng.random(distinct), np.arange(50_000) % distinct)})
    for name, content in (("coded", batch), ("plain", decoded(batch))):
        write(tmp_path / name, decoded(batch).schema, [[content]])
    assert pq.read_table(tmp_path / "coded").equals(pq.read_table(tmp_path / "plain"))
    assert (tmp_path / "coded").stat().st_size < 8.01 * len(batch)
