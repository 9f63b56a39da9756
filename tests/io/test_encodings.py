"""Text that is not UTF-8."""

import pytest

from blunt.io.files import read_table
from blunt.io.table import Reading

WORDS = [
    ("cp1252", ["café"]),
    ("cp1252", ["m³"]),
    ("cp1252", ["µg", "µm"]),
    ("cp1252", ["à"]),
    ("cp1252", ["Málaga", "España"]),
    ("cp1252", ["Århus", "Tromsø"]),
    ("cp1252", ["Città", "Forlì"]),
    ("cp1252", ["€ zone", "£ zone"]),
    ("cp1250", ["Łódź", "Kraków", "Gdańsk"]),
    ("cp1250", ["Plzeň", "České Budějovice"]),
    ("iso8859-2", ["Łódź", "Śląsk", "Gdańsk"]),
    ("cp1251", ["Москва", "Казань"]),
    ("koi8-r", ["Москва", "Казань"]),
    ("cp1253", ["Αθήνα", "Πάτρα"]),
    ("shift_jis", ["東京", "大阪"]),
    ("gbk", ["北京", "上海"]),
    ("utf-16", ["Москва", "Łódź"]),
    ("utf-32", ["Москва", "Łódź"]),
]


def table_of(path, cities, encoding, given=None):
    rows = [f"{k * 0.37:.2f},{city},{'yes' if k % 2 else 'no'}\n" for k, city in enumerate(cities)]
    path.write_text("size,city,label\n" + "".join(rows), encoding)
    return read_table(path, Reading(label="label", encoding=given))


def encoding_notes(table):
    return [note for note in table.notes if "--encoding" in note]


@pytest.mark.parametrize(("encoding", "words"), WORDS)
@pytest.mark.parametrize(("plain_rows", "repeats"), [(100, 1), (0, 40)])
def test_exports_are_read_as_written_with_a_note(tmp_path, encoding, words, plain_rows, repeats):
    cities = ["Paris"] * plain_rows + words * repeats
    table = table_of(tmp_path / "in.csv", cities, encoding)
    assert table.X["city"].to_list() == cities
    assert len(encoding_notes(table)) == 1


def test_the_first_accent_may_come_late(tmp_path):
    table = table_of(tmp_path / "in.csv", ["Paris"] * 20_000 + ["Москва"], "cp1251")
    assert table.X["city"][-1] == "Москва"


@pytest.mark.parametrize(("encoding", "given"), [("utf-8-sig", None), ("cp866", "cp866")])
def test_there_is_no_note_without_a_guess(tmp_path, encoding, given):
    table = table_of(tmp_path / "in.csv", ["Москва", "", "да", "нет"], encoding, given)
    assert table.X["city"][0] == "Москва"
    assert not encoding_notes(table)
