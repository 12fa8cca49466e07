import csv
import io

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hf_synlm import InputError
from hf_synlm.io.notes import kept_notes
from hf_synlm.io.records import records
from hf_synlm.io.tables import read_columns
from hf_synlm.reporting.tables import csv_text


@pytest.fixture
def notes():
    with kept_notes(passed_on=False) as heard:
        yield heard


@given(st.lists(st.lists(st.text('a ,"\n', max_size=5), min_size=2, max_size=3), max_size=4))
def test_what_the_csv_module_writes_is_read_back(rows):
    written = io.StringIO()
    csv.writer(written, lineterminator="\n").writerows(rows)
    assert [record.cells for record in records(written.getvalue(), ",")] == rows


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize(
    "remarks",
    [
        {3: '"odd'},
        {3: '"odd', 60: 'or 5"'},
        {3: '"', 4: '"'},
        {3: '"odd', 9: '"odd'},
        {3: '"odd', 5: 'a"', 7: '"', 8: '"'},
    ],
    ids=range(5),
)
def test_stray_quotes_swallow_no_row(write, notes, separator, remarks):
    rows = [[f"n{row}", remarks.get(row, ""), str(row)] for row in range(94)]
    path = write("t.txt", "\n".join(map(separator.join, [["name", "remark", "value"], *rows])))
    assert read_columns(path, "name", "value").rows == rows
    [said] = notes
    assert said.startswith(f'{path}, line 5: a cell opens with a "')


def test_a_cell_of_several_lines_stays_one(write, notes):
    table = read_columns(write("t.csv", 'id,"the\ntext"\n1,"two\nlines"\n2,"and, then\nmore"\n3,end\n'), "id")
    assert table.columns == {"id": ["1", "2", "3"], "the_text": ["two\nlines", "and, then\nmore", "end"]}
    assert table.lines == [3, 5, 7]
    assert ["line 5: a quoted cell runs on to line 6" in said for said in notes] == [True]


def test_headers_and_cells_are_also_kept_as_typed(write, notes):
    table = read_columns(write("t.tsv", 'Title\nItem No.\t\tＴｅｘｔ\n 007 \tx\t"Go," he said.\n8\n'), "text")
    assert (table.header, table.names) == (["Item No.", "", "Ｔｅｘｔ"], ["item_no", "", "text"])
    assert table.rows == [[" 007 ", "x", '"Go," he said.'], ["8", "", ""]]
    assert notes == []


@pytest.mark.parametrize(
    ("separator", "cells", "expected"),
    [
        (";", ["987,5", "1.241,25"], [987.5, 1241.25]),
        ("\t", ["987.5", "1,241.25", "1,300"], [987.5, 1241.25, 1300]),
        (";", ["987", "1\u202f241,5", "1'300"], [987, 1241.5, 1300]),
        (";", ["1.241", "1.000.000"], [1241, 1e6]),
        (";", ["987", "1.241", "1.24"], [987, 1.241, 1.24]),
        (";", ["9,25", "NA", "", "#DIV/0!", "–", ".", "１２"], [9.25, None, None, None, None, None, 12]),
        (";", ["987", "1.241"], "line 3: the point in the x '1.241' could mark decimals or thousands"),
        (";", ["987", "1,241"], "line 3: the comma in the x '1,241' could mark decimals or thousands"),
        ("\t", ["1.241", "987"], "line 2: the point"),
        ("\t", ["1,241", "1,300"], "line 2: the comma"),
        (";", ["1.5", "1,5"], "line 3: the comma"),
        (";", ["1.5", "1 5"], "line 3: the x '1 5' is not a number"),
    ],
)
def test_numbers(write, notes, separator, cells, expected):
    table = read_columns(write("t.txt", "\n".join(f"name{separator}{cell}" for cell in ["x", *cells])), "x")
    if isinstance(expected, str):
        with pytest.raises(InputError, match=expected):
            table.optional_numbers("x")
    else:
        assert (table.optional_numbers("x"), notes) == (expected, [])


def test_a_point_that_probably_marks_decimals_gets_a_note(write, notes):
    assert read_columns(write("t.csv", "name,x\na,987\nb,1.241"), "x").numbers("x") == [987, 1.241]
    assert ["line 3" in said and "thousands" in said for said in notes] == [True]


def test_a_spreadsheet_shows_formulas_as_text_and_we_read_them_back(write):
    names = ["=1+1", "@x", "+a", "-2+3", "'=1", "'tis", "-", "-1.5", "a=b"]
    frame = pd.DataFrame({"model": names, "=x": -1.5})
    text = csv_text(frame)
    assert text.splitlines() == [
        "model,'=x",
        *(f"{name},-1.5" for name in ["'=1+1", "'@x", "'+a", "'-2+3", "''=1", "'tis", "-", "-1.5", "a=b"]),
    ]
    assert read_columns(write("t.csv", text), "model", "=x").columns["model"] == names == list(frame.model)
