import csv
import datetime
import gzip
import re
import tracemalloc
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hf_synlm import InputError
from hf_synlm.data.sources.loading import open_source
from hf_synlm.data.sources.tables import read_split
from hf_synlm.io.errors import loading
from hf_synlm.io.frame_csv import csv_parts
from hf_synlm.io.groups import Positions, group_rows
from hf_synlm.io.notes import kept_notes
from hf_synlm.io.table import Table
from hf_synlm.io.table_formats import csv_for_spreadsheets, frame_rows, write_table
from hf_synlm.io.tables import joined_tables, read_columns, read_stimulus_table, text_table


@pytest.fixture
def notes():
    with kept_notes(passed_on=False) as heard:
        yield heard


def rows_of(table):
    return [list(row) for row in zip(*map(table.typed, range(len(table.header))), strict=True)]


@given(st.lists(st.text('a "\n', max_size=5) | st.text('a ,"', max_size=5), min_size=1, max_size=4))
def test_what_the_csv_module_writes_is_read_back(tmp_path_factory, texts):
    rows = [[str(number), text, "x"] for number, text in enumerate(texts)]
    path = tmp_path_factory.getbasetemp() / "written.csv"
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([["id", "text", "x"], *rows])
    with kept_notes(passed_on=False):
        assert rows_of(read_columns(path, "id")) == rows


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
    assert rows_of(read_columns(path, "name", "value")) == rows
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
    assert list(table.lines) == [3, 5, 7]
    assert ["line 5: a quoted cell runs on to line 6" in said for said in notes] == [True]


def test_headers_and_cells_are_also_kept_as_typed(write, notes):
    table = read_columns(
        write("t.tsv", 'Title\nItem No.\t\tＴｅｘｔ\n 007 \tx\t"Go," he said.\n8\n'), "text"
    )
    assert (table.header, table.names) == (["Item No.", "", "Ｔｅｘｔ"], ["item_no", "", "text"])
    assert rows_of(table) == [[" 007 ", "x", '"Go," he said.'], ["8", "", ""]]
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
        (";", ["412", "60.000"], "line 3: the point"),
        ("\t", ["1.241", "987"], "line 2: the point"),
        ("\t", ["1,241", "1,300"], "line 2: the comma"),
        (";", ["1.5", "1,5"], "line 3: the comma"),
        (";", ["1.5", "1 5"], "line 3: the x '1 5' is not a number"),
        (";", ["987", "10³"], "line 3: the x '10³' is not a number"),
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
    assert rows_of(read_columns(write("t.csv", "id,text\n1,a,\n2,b,\n"), "text")) == [
        ["1", "a"],
        ["2", "b"],
    ]
    assert rows_of(read_columns(write("t.csv", 'id, text\n1, "a, b"\n'), "text")) == [["1", "a, b"]]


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
    assert rows_of(table) == [[text, "-1.5"] for text in FORMULAS] + [["1.50", ""]]


@pytest.mark.parametrize("name", ["t.csv", "t.tsv"])
def test_a_carriage_return_in_a_cell_does_not_split_its_row(tmp_path, name):
    write_table(tmp_path / name, ["text", "item"], [["one\rtwo", 1]])
    assert rows_of(read_columns(tmp_path / name, "text", "item")) == [["one\ntwo", "1"]]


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
    path = tmp_path / "t.xlsx"
    book.save(path)
    table = read_columns(path, "text", "rt")
    assert table.columns == {"text": ["a, b", "c"], "rt": ["301.5", "slow"]}
    assert notes == [f"{path}: only the sheet 'List 1' was read, and not 'List 2'"]
    with pytest.raises(InputError, match="line 6: the RT 'slow' is not a number"):
        table.numbers("rt")
    with pytest.raises(InputError, match="found no sheet with the columns word"):
        read_columns(path, "word")
    with pytest.raises(InputError, match="cannot load the workbook"):
        read_columns(write("text.xlsx", "text\na\n"), "text")


def test_a_cell_that_excel_cannot_hold_is_refused(tmp_path):
    with pytest.raises(InputError, match="line 2: an Excel cell holds"):
        write_table(tmp_path / "t.xlsx", ["text"], [["a" * 40_000]])
    assert not list(tmp_path.iterdir())


def test_characters_that_xml_lacks_are_escaped_in_a_workbook(tmp_path):
    rows = [["a\ufffeb"], ["\uffff"], ["a\x01"], ["_x0041_"], ["a\nb"]]
    write_table(tmp_path / "t.xlsx", ["text"], rows)
    assert rows_of(read_columns(tmp_path / "t.xlsx", "text")) == rows


def test_a_formula_gives_its_saved_value(tmp_path):
    book = openpyxl.Workbook()
    for row in (["id", "x", "y"], [1, "=1+1"], [2, "=T(1)"], [3, "a", "=2+3"]):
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
    table = read_columns(tmp_path / "t.xlsx", "x")
    assert table.columns["x"] == ["2", "", "a"]
    with pytest.raises(InputError, match="the cell C4 is a formula with no saved value"):
        table.texts("y")


def workbook(path, *rows, change=lambda sheet: None):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    change(book.active)
    book.save(path)
    return path


@pytest.mark.parametrize(
    ("value", "number_format", "cause"),
    [
        (True, "General", "a logical value"),
        (datetime.date(2024, 3, 1), "d-mmm", "a date or a time"),
        (datetime.time(3, 30), "h:mm", "a date or a time"),
        (0.5, "0%", "the number 0.5 in the format 0%"),
        (1000, "#,##0", "the number 1000 in the format"),
        (0.5, "# ?/?", "the number 0.5 in the format"),
        ("#NAME?", "General", "the error #NAME?"),
    ],
)
def test_a_word_that_excel_converted_is_refused(tmp_path, value, number_format, cause):
    def set_format(sheet):
        sheet["B3"].number_format = number_format

    rows = (["n", "word"], [1, "a"], [2, value], [3, 42])
    table = read_columns(workbook(tmp_path / "t.xlsx", *rows, change=set_format), "word")
    with pytest.raises(InputError, match=re.escape(f"t.xlsx: the cell B3 holds {cause}")):
        table.stimuli("word")
    # A date or a truth value is fine in a column that no model reads.
    assert table.texts("word")[::2] == ["a", "42"]
    assert table.stimuli("n") == ["1", "2", "3"]


def test_merged_cells_are_refused_only_in_a_column_that_is_used(tmp_path):
    def merge(sheet):
        sheet.merge_cells("A1:B1")
        sheet.merge_cells("A3:A4")

    rows = (["Title"], ["kind", "text"], ["x", "one_x000D_\ntwo"], [None, "b_x000D_"])
    table = read_columns(workbook(tmp_path / "t.xlsx", *rows, change=merge), "text")
    assert table.texts("text") == ["one\ntwo", "b"]
    with pytest.raises(InputError, match="the cell A3 is in the merged cells A3:A4"):
        table.texts("kind")


@pytest.mark.parametrize(("address", "value"), [("XFD1", None), ("XFD700", " "), ("XFD9", "x")])
def test_a_far_cell_of_a_workbook_costs_no_memory(tmp_path, address, value):
    def colour(sheet):
        sheet[address] = value
        sheet[address].fill = openpyxl.styles.PatternFill("solid", "FFFF00")

    path = workbook(tmp_path / "t.xlsx", ["text"], *[["a"]] * 600, change=colour)
    tracemalloc.start()
    table = read_columns(path, "text")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert table.texts("text") == ["a"] * 600
    assert peak < 10_000_000


@pytest.mark.parametrize(
    ("name", "text", "words", "note"),
    [
        ("t.tsv", 'n\tword\n1\t"fresh"\n2\t"cheap",\n', ['"fresh"', '"cheap",'], ""),
        ("t.tsv", 'n\tword\n1\t"fresh"\n2\tsaid "no"\n', ['"fresh"', 'said "no"'], ""),
        ("t.tsv", 'n\tword\n1\t"fresh"\n2\tfish\n', ['"fresh"', "fish"], "were kept"),
        ("t.tsv", 'n\tword\n1\t"well,"\n2\tfish\n', ["well,", "fish"], "were dropped"),
        ("t.tsv", 'n\tword\n1\t"""fresh"""\n2\t"a, b"\n', ['"fresh"', "a, b"], ""),
        ("t.tsv", '"n"\t"word"\n1\t"fresh"\n', ["fresh"], ""),
        ("t.tsv", 'n\tword\tt\n1\t"\t5\n2\thi\t5\n3\t"\t5\n', ['"', "hi", '"'], "as text"),
        ("t.tsv", '"n"\t"word"\n1\t"\\"no\\""\n2\t"a"\n', ['"no"', "a"], ""),
        ("t.csv", '"n","word"\n1,"say \\"no\\", she"\n', ['say "no", she'], ""),
        ("t.csv", 'n,word\n1,"C:\\"\n2,"a"\n', ["C:\\", "a"], ""),
        ("t.csv", 'n , word\n1 , "a, b" \n2 ,c\n', ["a, b", "c"], ""),
        ("t.csv", 'n,word\n1,"said, ""no"""\n2, b\n', ['said, "no"', " b"], ""),
    ],
)
def test_quoting_is_decided_once_for_a_file(write, notes, name, text, words, note):
    assert read_columns(write(name, text), "word").typed("word") == words
    assert [note in said for said in notes] == ([True] if note else [])


@pytest.mark.parametrize("first", ['He said "go".', '"Go," he said.', '"Go."'])
def test_quoted_words_on_the_first_line_do_not_make_a_tsv_file_quoted(first, notes):
    table = text_table("t.tsv", f'1\t{first}\n2\t"Stop."\n3\tWait.\n', None)
    assert table.typed("2") == [first, '"Stop."', "Wait."]
    assert text_table("t.tsv", '1\t"a"\n2\tNA\n3\t"b"\n', None).typed("2")[::2] == [
        "a",
        "b",
    ]  # as R writes it


@pytest.mark.parametrize("text", ['1,"a"\n2,"odd\n3,b\n', '1,"a, b"\n2,"Go" he said\n'])
def test_a_stray_quote_among_quoted_cells_is_named(write, text):
    with pytest.raises(InputError, match='line 3: a " here does not close its cell'):
        read_columns(write("t.csv", f"n,word\n{text}"), "word")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.txt", '"n" "word"\n"1" 7 "a b"\n"2" NA "c"\n'),
        ("t.txt", '"n" "word"\n7 "a b"\nNA "c"\n'),
        ("t.txt", '"n"\t"word"\n"1"\t7\t"a b"\n"2"\tNA\t"c"\n'),
        ("t.csv", '"n","word"\n"1",7,"a b"\n"2",NA,"c"\n'),
        ("t.csv", '"";"n";"word"\n"1";7;"a b"\n"2";NA;"c"\n'),
        ("t.tsv", "n\tword\n1\t7\ta b\n2\tNA\tc\n"),
        ("t.dat", 'n   word\n7   "a b"\nNA  c\n'),
        ("t.xls", "N\tWORD\r\n7\ta b\r\n.\tc\r\n"),
    ],
)
def test_tables_as_r_and_eyelink_write_them(write, notes, name, text):
    table = read_columns(write(name, text), "word")
    assert (table.optional_numbers("n"), table.texts("word")) == ([7, None], ["a b", "c"])


def test_a_real_workbook_of_the_old_format_is_refused(write):
    with pytest.raises(InputError, match=r"save it as \.xlsx or \.csv"):
        read_columns(write("t.xls", b"\xd0\xcf\x11\xe0\xa1\xb1"), "word")


@pytest.mark.parametrize(
    "text",
    [
        "1,3,a b\n2,4,c\n",
        "1\t3\ta b\n2\t4\tc\n",
        "# Results on Monday, 1 March.\n#\n1,3,a b\n# Columns: 1, 2\n2,4,c\n",
        '"1" 3 "a b"\n"2" 4 "c"\n',
        "item,3,4\n1,a b,x\n2,c,y\n",
        "Title\nitem,3,4\n1,a b,x\n2,c,y\n",
    ],
)
def test_a_column_is_given_by_its_number_unless_that_is_its_name(write, notes, text):
    table = read_stimulus_table(write("t.txt", text), "3")
    assert table.texts(table.find("3")) == ["a b", "c"]


@pytest.mark.parametrize(
    ("text", "is_noted"),
    [
        ("While he hunted, the deer ran.\nAs she ate, the soup cooled.\n", True),
        ("He hunted; the deer ran.\nShe ate; the soup cooled.\n", True),
        ('"While he hunted, the deer ran.",1\n"As she ate, the soup cooled.",2\n', False),
    ],
)
def test_sentences_that_were_cut_for_lack_of_a_header_get_a_note(write, notes, text, is_noted):
    read_stimulus_table(write("t.csv", text), "1")
    assert any("leave out --column" in note for note in notes) == is_noted


def test_a_header_is_never_read_as_a_stimulus(write):
    with pytest.raises(InputError, match="line 1: this line looks like a header"):
        read_stimulus_table(write("t.csv", "item,text\n1,a b\n2,c\n"), "2")


@pytest.mark.parametrize("word", ["ready%2C", "1%2C000", "end%0ANext", "%22no%22", "don%27t"])
def test_the_codes_of_ibex_are_refused(write, word):
    table = read_columns(write("t.csv", f"word\n50%\nhttp://a.b/c%20d\n{word}\n"), "word")
    with pytest.raises(InputError, match=f"line 4: '{word}' has %.*how Ibex and web forms write"):
        table.stimuli("word")


def test_files_are_joined_by_their_columns_names(write):
    first = read_columns(write("a.csv", "word,rt\nx,1\n"), "word")
    second = read_columns(write("b.tsv", "RT\tWord\n2\ty\nslow\tz\n"), "word")
    table = joined_tables([first, second])
    assert table.texts("word") == ["x", "y", "z"]
    assert [name[-5:] for name in table.texts("file")] == ["a.csv", "b.tsv", "b.tsv"]
    with pytest.raises(InputError, match=r"b\.tsv, line 3: the rt 'slow'"):
        table.floats("rt")
    with pytest.raises(InputError, match=r"c\.csv: its columns differ .* \(rt\)"):
        joined_tables([first, read_columns(write("c.csv", "word\nx\n"), "word")])


def test_an_accent_that_is_typed_in_two_ways_is_one_group(write, notes):
    table = read_stimulus_table(write("t.csv", "kind,text\n\u00e9,a\nb,b\ne\u0301,c\n"), "text")
    assert (group_rows(table, ["kind"]).members(), notes) == ([[0, 2], [1]], [])


def test_a_repeated_name_is_refused_only_where_it_is_unclear(write):
    table = read_columns(write("t.csv", "Word,word,n\nA,a,1_2\n"), "n")
    assert table.texts(table.find("Word")) == ["A"]
    with pytest.raises(InputError, match="'word' appears twice"):
        table.find("WORD")
    with pytest.raises(InputError, match="the n '1_2' is not a number"):
        table.floats("n")


@pytest.mark.parametrize(
    ("name", "start"),
    [("x.csv.gz", "sentence_id,"), ("x.TSV.GZ", "sentence_id\t"), ("x.txt.gz", "sentence_id\t")],
)
def test_an_output_named_gz_is_gzipped(synlm, write, tmp_path, name, start):
    inputs = [write("s.txt", "a\n"), "--grammar", write("g.gr", "1 ROOT a\n")]
    synlm("surprisal", *inputs, "--out", tmp_path / name)
    assert gzip.decompress((tmp_path / name).read_bytes()).decode().startswith(start)


@pytest.mark.parametrize("name", ["x.xls", "x.ods", "x.parquet", "x.xlsx.gz", "x.csv.zip"])
def test_an_output_in_another_format_is_refused_before_any_work(synlm, tmp_path, name):
    for command, flag in (("surprisal", "--out"), ("suite", "--regions")):
        said = synlm.refuses(command, "absent.txt", "--model", "absent", flag, tmp_path / name)
        assert "file cannot be written" in said


def test_a_frames_csv_file_is_written_in_parts(monkeypatch):
    monkeypatch.setattr("hf_synlm.io.frame_csv._ROWS_AT_ONCE", 2)
    frame = pd.DataFrame(
        {
            "=x": ["=1+1", 'a "b",\nc', None, "猫", "-1.5"],
            "float": [0.1 + 0.2, 3.0, np.nan, -np.inf, 1e22],
            "whole": range(5),
            "mixed": [True, 1, None, "-a", 2.5],
            "some": pd.array([1, None, 3, 4, 5], "Int64"),
        }
    )
    assert b"".join(csv_parts(frame)).decode() == csv_for_spreadsheets(*frame_rows(frame))
    texts = frame[["=x", "mixed"]]
    assert b"".join(csv_parts(texts)).decode() == csv_for_spreadsheets(*frame_rows(texts))


def test_two_columns_of_one_name_do_not_hide_a_third(write):
    table = read_columns(write("a.csv", "Condition:,note,note\nhard,x,y\n"), "condition")
    assert table.texts("condition") == ["hard"]


def test_a_repeated_header_that_ends_in_a_mark_is_refused_by_name(write):
    table = read_columns(write("a.csv", "item,Please rate.,Please rate.\n1,2,3\n"), "item")
    with pytest.raises(InputError, match=r"'Please rate\.' appears twice"):
        table.find("Please rate.")


def test_a_library_error_without_a_message_is_still_a_refusal():
    with pytest.raises(InputError, match="cannot load it: EOFError"), loading("it", EOFError):
        raise EOFError


def test_the_keys_beside_a_json_objects_columns_are_not_dropped_in_silence(write, notes):
    read_split(str(write("one.jsonl", '{"text": "a b c", "tags": ["x", "y"]}\n')))
    assert any("keys were not read: text" in note for note in notes)


def test_the_keys_beside_a_json_objects_rows_are_not_dropped_in_silence(write, notes):
    line = '{"text": "a b", "tokens": [{"text": "a"}, {"text": "b"}]}\n'
    read_split(str(write("one.jsonl", line)))
    assert any("keys were not read: text" in note for note in notes)


def test_a_memory_column_with_a_gap_is_not_dropped_in_silence(write, notes):
    data = read_split(str(write("a.csv", "text,memory\na b c,a b [X] c\nd e f,\n")))
    assert data.with_memory_tokens is None
    assert any("the column memory has 1 sentences and text has 2" in note for note in notes)


def test_memory_tokens_never_come_from_other_rows_than_the_sentences(write, notes):
    data = read_split(str(write("a.csv", "text,memory\na b,\n,c [X] d\ne f,e [X] f\n")))
    assert data.with_memory_tokens is None
    assert any("memory and text are empty in different rows" in note for note in notes)


def test_a_training_file_shorter_than_was_asked_for_gets_a_note(write, notes):
    sizes = {"train": 30, "dev": 20, "test": 20}
    files = [
        write(f"{split}.txt", "".join(f"{split} w{row}\n" for row in range(size)))
        for split, size in sizes.items()
    ]
    open_source("text", text=files, keep_splits=True, sentences=60)
    assert any("has 30 training sentences, fewer than the 60" in note for note in notes)


@pytest.mark.parametrize(
    ("texts", "is_late"),
    [
        ([[1, 2, 3], [3, 4]], True),
        ([[0, 1], [0, 1], [1, 2]], True),
        ([[1, 2, 3], [4, 5]], False),  # one count runs through the table
        ([[0, 1], [2, 3]], False),
        ([[1, 2], [1, 2]], False),
    ],
)
def test_a_text_that_lacks_its_first_positions_is_pointed_out(texts, is_late):
    table = Table.of_values("table", {"n": [number for text in texts for number in text]})
    text_of_row = np.repeat(range(len(texts)), [len(text) for text in texts])
    with kept_notes(passed_on=False) as notes:
        Positions(table, text_of_row, "n").note_late_starts()
    assert any("this text starts at" in text for text in notes) == is_late
