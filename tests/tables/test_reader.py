"""The one table reader: however a table is saved, its cells and their lines are the same."""

import csv
import gzip
import io
import random
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest

from dscan import InputError
from dscan.options.limits import VARIANT_TABLE
from dscan.tables import reader
from dscan.tables.reader import open_table

HEADINGS = ["name", "note", "value"]


def read(path):
    table = open_table(path, VARIANT_TABLE, lambda rows: any("name" in row.cells for row in rows))
    header = next(row for row in table.top if "name" in row.cells)
    return table.read(header, range(len(table.headings(header))))


@pytest.mark.parametrize("seed", range(60))
def test_cells_and_lines_are_those_that_were_written(file, monkeypatch, seed):
    rng = random.Random(seed)
    monkeypatch.setattr(reader, "_PIECE_BYTES", rng.choice([1, 1 << 20]))
    separator = rng.choice("\t,;| ")
    end = rng.choice(["\n", "\r\n", "\r"])
    notes = rng.choice([["x"], ["x", "Zoë\u2019s", "a,b;c", "two words"], ["x", "two\nlines"]])
    rows = [[f"v{n}", rng.choice(notes), f"{n / 4}"] for n in range(1500)]
    text = io.StringIO()
    quoting = rng.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL])
    writer = csv.writer(text, delimiter=separator, quoting=quoting, lineterminator="\n")
    text.write(rng.choice(["", "Table 1\n\n", "##a=b\n" * 3000]))
    writer.writerow(HEADINGS)
    filler = rng.choice(
        ["\n", "# a remark\n", separator * 2 + "\n", separator.join(HEADINGS) + "\n"]
    )
    lines = []
    for row in rows:
        text.write(filler if rng.random() < 0.002 else "")
        lines.append(text.getvalue().count("\n") + 1)
        writer.writerow(row)
    encoding = rng.choice(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
    content = text.getvalue().replace("\n", end).removesuffix(rng.choice(["", end]))
    piece = read(file(rng.choice([bytes, gzip.compress])(content.encode(encoding))))
    assert piece.texts(0).to_pylist() == [row[0] for row in rows]
    assert piece.texts(1).to_pylist() == [row[1].replace("\n", " ") for row in rows]
    assert piece.numbers(2).tolist() == [n / 4 for n in range(1500)]
    assert piece.lines.tolist() == lines
    piece.check_widths(3)


@pytest.mark.parametrize(
    "text",
    [
        "  name   note \tvalue \n    a  x   1  \n  b\ty 2\n",
        "name, note, value\na, x, 1\nb , y ,2\n",
        'name, note, value\na, "x", 1\nb, "y", 2\n',
        "name;note;value\na;x;1,0;\nb;y;2,0;\n",
        "name,note,value\n\ufeffa,x\u00a0,+1\nb,y,2e0\n",
    ],
)
def test_padding_is_no_part_of_a_cell(file, text):
    piece = read(file(text))
    assert [piece.texts(column).to_pylist() for column in (0, 1)] == [["a", "b"], ["x", "y"]]
    assert piece.numbers(2).tolist() == [1, 2]
    piece.check_widths(3)


@pytest.mark.parametrize("word", ["NA", "#NA", "#N/A", "", ".", "NaN", "Null"])
def test_words_for_a_missing_value_are_known_and_minus_nine_is_a_number(file, word):
    piece = read(file(f"value,name\n{word},a\n-9,b\n"))
    np.testing.assert_equal(piece.numbers(0), [np.nan, -9])


def test_positions_are_read_as_programs_spell_them(file):
    piece = read(file("name;pos\na;7\nb;1e+05\nc;2 000\nd;NA\ne;-1\nf;8.0\n"))
    assert piece.positions(1).tolist() == [7, 100_000, 2000, 0, 0, 8]


@pytest.mark.parametrize(("row", "found"), [("b,1", 2), ("b,x,1,5", 4)])
def test_a_row_whose_cells_have_slipped_is_refused(file, row, found):
    with pytest.raises(InputError, match=f"line 3: expected 3 columns, found {found}"):
        read(file(f"name,note,value\na,x,1\n{row}\nc,x,1\n")).check_widths(3)


def test_parquet_is_read_like_text(tmp_path):
    columns = {
        "name": pa.array(["a ", None, "c"]).dictionary_encode(),
        "pos": pa.array([1, None, 3], pa.int32()),
        "value": pa.array([0.1, 2, None], pa.float32()),
    }
    pyarrow.parquet.write_table(pa.table(columns), tmp_path / "table")
    piece = read(tmp_path / "table")
    assert piece.texts(0).to_pylist() == ["a", "", "c"]
    assert piece.positions(1).tolist() == [1, 0, 3]
    np.testing.assert_equal(piece.numbers(2), [0.1, 2, np.nan])
    (tmp_path / "table").write_bytes((tmp_path / "table").read_bytes()[:-20])
    with pytest.raises(InputError, match="is Parquet, but is truncated"):
        read(tmp_path / "table")


def test_a_file_has_one_encoding(file):
    piece = read(file("name,x\nJOSÉ\u2019S,1\nMÜLLER,2\n".encode("cp1252")))
    assert piece.texts(0).to_pylist() == ["JOSÉ\u2019S", "MÜLLER"]


def test_the_encoding_may_show_only_after_megabytes(file):
    piece = read(file(("name,x\n" + "a,1\n" * 1_200_000 + "Zoë,2\n").encode("cp1252")))
    assert piece.cell(0, 1_200_000) == "Zoë"


def test_bytes_that_are_no_text_are_refused_briefly(file):
    with pytest.raises(InputError, match=r"list\.txt holds bytes that are no text"):
        read(file(random.Random(0).randbytes(5000)))


def test_reading_does_not_import_pandas(file):
    path = file("name,x\na ,1e3\nb,NA\n")
    program = f"""
import sys
from dscan.options.limits import VARIANT_TABLE
from dscan.tables.reader import open_table
table = open_table({str(path)!r}, VARIANT_TABLE)
piece = table.read(table.top[0], [1])
print(piece.numbers(1)[0], piece.positions(1)[0], "pandas" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", program]) == b"1000.0 1000 False\n"


def test_a_table_that_is_far_too_long_is_refused_before_it_is_held(file, monkeypatch):
    monkeypatch.setattr(reader, "_UNMEASURED_LINES", 100_000)
    path = file(gzip.compress(b"name,x\n" + b"a,1\n" * 5_000_000, 1))
    table = open_table(path, replace(VARIANT_TABLE, lines=4_000_000))
    held = []
    with pytest.raises(InputError, match="more than 4,000,000 lines"):
        held.extend(table.pieces(table.top[0], [1], lambda piece: len(piece.lines)))
    assert sum(held) < 2_000_000
