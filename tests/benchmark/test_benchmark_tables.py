"""Local files, as people save them."""

import numpy as np
import pandas as pd
import pytest
from harness import InputError
from harness.baselines import read_baselines
from harness.delimited import read_csv
from harness.local import find_tables, load_table, scored_folds
from sklearn.model_selection import StratifiedKFold

CLEAN = 'town,price,day,code\nKöln,1234.5,2024-01-31,007\n"A, B",,,010\nNA,-0.25,2024-02-01,007\n'
GERMAN = "town;price;day;code\nKöln;1.234,5;2024-01-31;007\nA, B;;;010\nNA;-0,25;2024-02-01;007\n"
SAVED = {
    "clean": CLEAN.encode(),
    "bom and crlf": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16, big-endian": f"\ufeff{CLEAN}".encode("utf-16-be"),
    "utf-32": CLEAN.encode("utf-32"),
    "windows-1252": CLEAN.encode("cp1252"),
    "semicolons and decimal commas": GERMAN.encode(),
    "tabs": GERMAN.replace(";", "\t").encode(),
    "sep line": f"sep=;\n{GERMAN}".encode(),
    "title and blank rows": f"Prices,,,\n\n{CLEAN},,,\n".encode(),
    "dashes for units, slashes in dates": CLEAN.replace("code", "code\n,-,,")
    .replace("-01-", "/01/")
    .encode(),
    "trailing delimiters": CLEAN.replace("\n", ",\n").encode(),
    "grouped digits and a gap marker": CLEAN.replace("1234.5", '"1,234.5"')
    .replace(",,,", ", N/A ,,")
    .encode(),
    "currency and local dates": CLEAN.replace("1234.5", '"$1,234.50"')
    .replace("-0.25", "($0.25)")
    .replace("2024-01-31", "31.01.2024")
    .replace("2024-02-01", "01.02.2024")
    .encode(),
    "totals named among the dates": f"{CLEAN},1234.25,Total,\n".encode(),
    "a row of units": CLEAN.replace("code", "code\n,EUR/m2,,").encode(),
    "wide digits and a trailing minus": CLEAN.replace("1234.", "１２３４．")
    .replace("-0.25", "0.25-")
    .encode(),
    "a row of totals": f"{CLEAN}Total,1234.25,,\n".encode(),
    "row numbers": "".join(f"{i or ''},{line}\n" for i, line in enumerate(CLEAN.splitlines())).encode(),
}


@pytest.fixture
def saved(tmp_path):
    def save(content):
        path = tmp_path / "table.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.mark.parametrize("form", SAVED)
def test_a_csv_reads_like_the_clean_one(saved, form):
    expected = {
        "town": ["Köln", "A, B", "NA"],
        "price": [1234.5, np.nan, -0.25],
        "day": pd.to_datetime(["2024-01-31", None, "2024-02-01"], utc=True).as_unit("us"),
        "code": ["007", "010", "007"],
    }
    table = read_csv(saved(SAVED[form]))
    table["day"] = table["day"].dt.as_unit("us")  # the default unit differs between versions of pandas
    pd.testing.assert_frame_equal(table, pd.DataFrame(expected))


@pytest.mark.parametrize(
    ("cells", "legacy"),
    [
        (["São Paulo", "Brasília"], "cp1252"),
        (["Århus", "Tromsø"], "cp1252"),
        (["µg/m³", "é coding: latin_1"], "cp1252"),
        (["Москва", "Казань"], "cp1251"),
        (["да", "нет"], "cp1251"),
    ],
)
def test_words_keep_their_letters_in_utf_8_and_in_an_encoding_of_windows(saved, caplog, cells, legacy):
    text = "a,b\n" + "".join(f"{cell},{i}.5\n" for i, cell in enumerate(cells * 10))
    assert read_csv(saved(text))["a"].tolist() == cells * 10 and not caplog.text
    assert read_csv(saved(text.encode(legacy)))["a"].tolist() == cells * 10 and legacy in caplog.text


@pytest.mark.parametrize("cell", ["é", "Ñ", "½", "™®", "Mebi 👩‍🎨 ✅", "東京"])
def test_utf_8_is_never_taken_for_another_encoding(saved, cell):
    assert set(read_csv(saved("a,b\n" + f"{cell},1.5\n" * 60))["a"]) == {cell}


@pytest.mark.parametrize("stray", ["#DIV/0!", "unknown", "<5"])
def test_a_stray_cell_among_numbers_is_a_gap_and_is_pointed_out(saved, caplog, stray):
    table = read_csv(saved("a,b\n" + "".join(f"{i}.5,x\n" for i in range(20)) + f"{stray},x\n"))
    np.testing.assert_array_equal(table["a"], [*np.arange(20) + 0.5, np.nan])
    assert "column 'a'" in caplog.text and stray in caplog.text


def test_a_rare_word_among_a_targets_few_numbers_is_a_class(saved):
    path = saved("x,y\n" + "".join(f"{i},{i % 3 if i % 12 else 'more'}\n" for i in range(72)))
    assert list(load_table(path).y.cat.categories) == ["0", "1", "2", "more"]


@pytest.mark.parametrize("cells", [("1,234", "5,678"), ("950", "1.200")])
def test_a_mark_that_may_be_decimal_is_pointed_out(saved, caplog, cells):
    read_csv(saved("a;b\n{};x\n{};y\n".format(*cells)))
    assert "decimal mark" in caplog.text


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "Found no table"),
        ("a b\n1 2\n", "separated by commas"),
        (CLEAN.encode("utf-16-le"), "Save it as CSV in UTF-8"),
        ("a,b\n1,2\n3,4,5\n", "2 cells, but line 3 has 3"),
        ("a,b\n1,2\nSource: us\n", "2 cells, but line 3 has 1"),
        ("a,b\n1,2\na,b\n3,4\n", "Line 3 repeats the header"),
        ("a,a\n1,2\n", "'a' twice"),
        ("a,,c\n1,2,3\n", "Column 2 has no name"),
        ("1.5,2\n2.5,3\n", "Line 1 looks like data"),
        ('a,b\n1,"x\n2,y\n', "Line 2 has an unclosed quote"),
        ('a,b,c\n1,"x,5\n2,y,6\n3,z",7\n', "A quote in line 2 opens a cell that runs to line 4"),
        ("a,b\nx,1\nSubtotal,1\ny,2\nz,5\n", "Line 3 has a subtotal"),
    ],
)
def test_a_doubtful_csv_gets_a_message_that_names_the_cause(saved, content, cause):
    with pytest.raises(InputError, match=cause):
        read_csv(saved(content))


@pytest.mark.parametrize(
    ("values", "classification"),
    [
        ("01", True),
        (["0.0", "1.0"], True),
        ("123", True),
        ("xyz", True),
        (["1.0", "2.0", "3.0"], False),
        (range(30), False),
    ],
)
def test_the_target_decides_the_kind_of_task(saved, values, classification):
    path = saved("y,x\n" + "".join(f"{values[i % len(values)]},{i}\n" for i in range(30)))
    dataset = load_table(path, target="y")
    assert dataset.is_classification == classification
    assert list(dataset.X) == ["x"]


@pytest.mark.parametrize(
    ("last", "target", "cause"),
    [("1,", None, "missing in 1 of 21"), ("1,inf", None, "infinit"), ("1,1", "Y", "x, y")],
)
def test_an_unusable_target(saved, last, target, cause):
    with pytest.raises(ValueError, match=cause):
        load_table(saved("x,y\n" + "".join(f"{i},{i}.5\n" for i in range(20)) + last), target)


def test_folds_are_stratified_and_a_large_table_is_scored_on_one():
    y = pd.Series(np.arange(2500) % 7 == 0, dtype="category")
    assert len(scored_folds(y[:-1])) == 5
    (fold,) = scored_folds(y)
    assert (
        fold.test.tolist() == next(StratifiedKFold(5, shuffle=True, random_state=0).split(y, y))[1].tolist()
    )


def test_a_decimal_comma_in_one_column_settles_the_points_of_another(saved):
    table = read_csv(saved("count;price;mass\n950;1,5;1,234\n1.201;2,5;2,001\n15.001;3,5;9,999\n"))
    assert table.T.to_numpy().tolist() == [[950, 1201, 15001], [1.5, 2.5, 3.5], [1.234, 2.001, 9.999]]


def test_unnamed_totals_are_left_out_and_a_cell_of_two_lines_is_kept(saved, caplog):
    table = read_csv(saved('a,b\n"x\ny",3\nz,4\nw,5\n,12\n'))
    assert (
        table.to_dict("list") == {"a": ["x\ny", "z", "w"], "b": [3, 4, 5]}
        and "line 6 holds totals" in caplog.text
    )


@pytest.mark.parametrize("line", ["x{0},{0}", "same,{0}", "{0},{0}"])
def test_a_full_last_row_that_happens_to_be_a_sum_is_kept(saved, caplog, line):
    table = read_csv(saved("a,b\n" + "\n".join(map(line.format, [1, 2, 3, 4, 10]))))
    assert table["b"].tolist() == [1, 2, 3, 4, 10] and "line 6 is kept" in caplog.text


@pytest.mark.parametrize("name", ["target", "Target", "TARGET"])
def test_a_column_called_target_is_the_target_wherever_it_stands(saved, name):
    path = saved(f"a,{name},z\n" + "".join(f"{i},{i}.5,{-i}.5\n" for i in range(20)))
    assert list(load_table(path).X) == ["a", "z"] and load_table(path, "z").y.name == "z"


@pytest.mark.parametrize(
    ("values", "gap"), [(range(30), "n.a."), (range(30), "unknown"), ("xy" * 15, "?"), ("xy" * 15, "N/A")]
)
def test_a_word_for_a_gap_in_the_target_is_no_class(saved, values, gap):
    with pytest.raises(InputError, match="missing in 30|seems to mark a gap"):
        load_table(saved("x,y\n" + "".join(f"{i},{values[i % 30] if i % 8 else gap}\n" for i in range(240))))


def test_dates_that_can_be_read_both_ways_stay_text_and_are_pointed_out(saved, caplog, day="03/01/2024"):
    assert read_csv(saved(f"day;y\n{day};1\n"))["day"].tolist() == [day]
    assert "column 'day' looks like dates" in caplog.text


def test_two_files_cannot_share_a_stem(tables):
    (tables / "kinds.csv").touch()
    with pytest.raises(InputError, match="share a name"):
        find_tables(tables)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("table,model,error\na,m,1\n", "lacks fold"),
        ("table,model,fold,error\na,m,0,1\na,m,1,inf\n", "infinity"),
        ("table,model,fold,error\na,m,0,1\na,m,1,\n", "an error of 0 or more"),
        ("table,model,fold,error\na,m,0,1\na,m,0,2\n", "exactly one row"),
    ],
)
def test_unusable_baselines(saved, content, cause):
    with pytest.raises(InputError, match=cause):
        read_baselines(saved(content))
