import csv
import re
import zipfile

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hf_synlm import InputError
from hf_synlm.io.notes import kept_notes
from hf_synlm.io.table_formats import write_table
from hf_synlm.io.tables import read_columns


@pytest.fixture
def notes():
    with kept_notes(passed_on=False) as heard:
        yield heard


@given(st.lists(st.text('a "\n', max_size=5) | st.text('a ,"', max_size=5), min_size=1, max_size=4))
def test_what_the_csv_module_writes_is_read_back(tmp_path_factory, texts):
    rows = [[str(number), text, "x"] for number, text in enumerate(texts)]
    path = tmp_path_factory.getbasetemp() / "written.csv"
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([["id", "text", "x"], *rows])
    with kept_notes(passed_on=False):
        assert read_columns(path, "id").rows == rows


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
    table = read_columns(
        write("t.csv", 'id,"the\ntext"\n1,"two\nlines"\n2,"and, then\nmore"\n3,end\n'), "id"
    )
    assert table.columns == {
        "id": ["1", "2", "3"],
        "the_text": ["two\nlines", "and, then\nmore", "end"],
    }
    assert table.lines == [3, 5, 7]
    assert ["line 5: a quoted cell runs on to line 6" in said for said in notes] == [True]


def test_headers_and_cells_are_also_kept_as_typed(write, notes):
    table = read_columns(
        write("t.tsv", 'Title\nItem No.\t\tＴｅｘｔ\n 007 \tx\t"Go," he said.\n8\n'), "text"
    )
    assert (table.header, table.names) == (["Item No.", "", "Ｔｅｘｔ"], ["item_no", "", "text"])
    assert table.rows == [[" 007 ", "x", '"Go," he said.'], ["8", "", ""]]
    assert notes == []


@pytest.mark.parametrize(
    ("separator", "cells", "expected"),
    [
        (";", ["987,5", "1.241,25"], "thousands"),
        ("\t", ["987.5", "1,241.25", "1,300"], "line 3: .* thousands"),
        (";", ["987", "1\u202f241,5", "1'300"], "line 3: .* thousands"),
        (";", ["1.241", "1.000.000"], "line 3: .* thousands"),
        (";", ["987", "1.241", "1.24"], [987, 1.241, 1.24]),
        (
            ";",
            ["9,25", "NA", "", "#DIV/0!", "–", ".", "１２"],
            [9.25, None, None, None, None, None, 12],
        ),
        (
            ";",
            ["987", "1.241"],
            "line 3: the point in the x '1.241' could mark decimals or thousands",
        ),
        (
            ";",
            ["987", "1,241"],
            "line 3: the comma in the x '1,241' could mark decimals or thousands",
        ),
        ("\t", ["1.241", "987"], "line 2: the point"),
        ("\t", ["1,241", "1,300"], "line 2: the comma"),
        (";", ["1.5", "1,5"], "line 3: the comma"),
        (";", ["1.5", "1 5"], "line 3: the x '1 5' is not a number"),
    ],
)
def test_numbers(write, notes, separator, cells, expected):
    table = read_columns(
        write("t.txt", "\n".join(f"name{separator}{cell}" for cell in ["x", *cells])), "x"
    )
    if isinstance(expected, str):
        with pytest.raises(InputError, match=expected):
            table.optional_numbers("x")
    else:
        assert (table.optional_numbers("x"), notes) == (expected, [])


def test_a_point_that_probably_marks_decimals_gets_a_note(write, notes):
    assert read_columns(write("t.csv", "name,x\na,987\nb,1.241"), "x").numbers("x") == [987, 1.241]
    assert ["line 3" in said and "thousands" in said for said in notes] == [True]


@pytest.mark.parametrize("others", ["", "2,He left.,a\n", "2,As he ate, it rang.,\n"])
def test_a_sentence_that_a_comma_cut_in_two_is_named(write, others):
    with pytest.raises(InputError, match="line 2: 4 cells under 3 headers"):
        read_columns(
            write("t.csv", f"id,text,remark\n1,While he read, the book fell.,\n{others}"), "text"
        )


def test_a_separator_may_end_every_row_or_have_a_space_after_it(write):
    assert read_columns(write("t.csv", "id,text\n1,a,\n2,b,\n"), "text").rows == [
        ["1", "a"],
        ["2", "b"],
    ]
    assert read_columns(write("t.csv", 'id, text\n1, "a, b"\n'), "text").rows == [["1", "a, b"]]


@pytest.mark.parametrize("header", ["text", "text,id", '"text","id"'])
def test_the_header_of_a_second_file_is_skipped(write, notes, header):
    table = read_columns(write("t.csv", f"\ufeff{header}\na\n\ufeff{header}\nb\n"), "text")
    assert table.columns["text"] == ["a", "b"]
    assert ["line 3: the header stands here again" in said for said in notes] == [True]


FORMULAS = ["=1+1", "@x", "+a", "-2+3", "'=1", "'tis", "-", "-1.5", "a=b", "#N/A", "007", "猫"]


@pytest.mark.parametrize("name", ["t.csv", "t.tsv", "t.xlsx", "T.XLSX"])
def test_a_written_table_reads_back(tmp_path, name):
    write_table(
        tmp_path / name, ["model", "=x"], [[text, -1.5] for text in FORMULAS] + [["1.50", None]]
    )
    table = read_columns(tmp_path / name, "model", "=x")
    assert table.rows == [[text, "-1.5"] for text in FORMULAS] + [["1.50", ""]]


def test_no_cell_runs_as_a_formula(tmp_path):
    for name in ("t.csv", "t.tsv", "t.xlsx"):
        write_table(tmp_path / name, ["=x"], [[text] for text in [*FORMULAS, float("inf")]])
    guarded = ["'=x", "'=1+1", "'@x", "'+a", "'-2+3", "''=1", *FORMULAS[5:], "inf"]
    assert (tmp_path / "t.csv").read_text("utf-8").splitlines() == guarded
    assert (tmp_path / "t.tsv").read_text("utf-8").splitlines() == ["=x", *FORMULAS, "inf"]
    cells = [cell for [cell] in openpyxl.load_workbook(tmp_path / "t.xlsx").active.iter_rows()]
    assert [cell.value for cell in cells if cell.data_type != "s"] == [-1.5]


def test_a_workbook_is_read_from_the_first_sheet_with_the_header(tmp_path, write, notes):
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    for title in ("List 1", "List 2"):
        sheet = book.create_sheet(title)
        for row in (
            ["Experiment 1"],
            [],
            ["Text", "RT"],
            ["a, b", 301.5, "remark"],
            [],
            ["c", "slow"],
        ):
            sheet.append(row)
    book.save(path := tmp_path / "t.xlsx")
    table = read_columns(path, "text", "rt")
    assert table.columns == {"text": ["a, b", "c"], "rt": ["301.5", "slow"]}
    assert notes == [f"{path}: only the sheet 'List 1' was read, and not 'List 2'"]
    with pytest.raises(InputError, match="line 6: the rt 'slow' is not a number"):
        table.numbers("rt")
    with pytest.raises(InputError, match="found no sheet with the columns word"):
        read_columns(path, "word")
    with pytest.raises(InputError, match="cannot load the workbook"):
        read_columns(write("text.xlsx", "text\na\n"), "text")


@pytest.mark.parametrize("cell", ["a" * 40_000, "a\x01"], ids=["long", "control"])
def test_a_cell_that_excel_cannot_hold_is_refused(tmp_path, cell):
    with pytest.raises(InputError, match="line 2: an Excel cell holds"):
        write_table(tmp_path / "t.xlsx", ["text"], [[cell]])
    assert not list(tmp_path.iterdir())


def test_a_formula_gives_its_saved_value_or_else_its_text(tmp_path):
    book = openpyxl.Workbook()
    for row in (["id", "x"], [1, "=1+1"], [2, "=T(1)"], [3, "=2+3"]):
        book.active.append(row)
    book.save(tmp_path / "unsaved.xlsx")
    # As Excel saves the first two.
    with (
        zipfile.ZipFile(tmp_path / "unsaved.xlsx") as old,
        zipfile.ZipFile(tmp_path / "t.xlsx", "w") as new,
    ):
        for name in old.namelist():
            content = re.sub(rb"1\+1</f>(<v ?/>|<v></v>)", b"1+1</f><v>2</v>", old.read(name))
            new.writestr(name, content.replace(b'<c r="B3"', b'<c r="B3" t="str"'))
    assert read_columns(tmp_path / "t.xlsx", "x").columns["x"] == ["2", "", "=2+3"]
