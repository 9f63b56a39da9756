"""Tables as people export them: each is read as the clean one, or refused with the cause."""

import csv
import gzip
import io
import json
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

from blunt.io import csv_reader
from blunt.io.files import read_table
from blunt.io.table import Reading

STORED = Path(__file__).parents[1] / "stored"
RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "kind": np.resize(["ham", "spam"], 30),
        "town": RNG.choice(["Oslo", "Bad Tölz"], 30),
        "rate": RNG.uniform(-9, 99, 30).round(2),
        "amount": RNG.integers(100, 9000, 30),
    }
)
CSV = FRAME.to_csv(index=False, lineterminator="\n")
MOVE = "--label kind --norm linf --budget 900"


@pytest.fixture(autouse=True)
def empty_folder(run):
    pass


def read(content, **flags):
    Path("in.csv").write_bytes(content.encode())
    return read_table(Path("in.csv"), Reading(**{"label": "kind", **flags}))


def column(cells, separator=",", **flags):
    table = pd.DataFrame({"kind": np.resize(["a", "b"], len(cells)), "x": cells})
    return read(table.to_csv(index=False, sep=separator), **flags)


def zipped(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("export/table.csv", CSV)
        archive.writestr("__MACOSX/._table.csv", "junk")


def parts(path):
    FRAME.assign(day=np.arange(30) // 10).to_parquet(path, partition_cols=["day"], index=False)
    (path / "_SUCCESS").write_text("")


def text(content):
    return lambda path: path.write_text(content, "utf-8", newline="")


QUOTED = FRAME.assign(town='"' + FRAME.town + '"')
SAVERS = {
    "rows.jsonl": text(FRAME.to_json(orient="records", lines=True)),
    "list.json": text(FRAME.to_json(orient="records", indent=2)),
    "no ending": text(FRAME.to_json(orient="records", lines=True)),
    "table.feather": FRAME.to_feather,
    "table.zip": zipped,
    "parts": parts,
    "indexed.parquet": FRAME.rename_axis("patient")
    .set_axis(pd.Index(RNG.permutation(30), name="patient"))
    .to_parquet,
    "aligned.txt": text(QUOTED.to_string(index=False)),
    "titled.txt": text("Mail received\n" + QUOTED.to_string(index=False, decimal=",")),
    "r.tsv": lambda path: FRAME.to_csv(
        path, sep="\t", index_label=False, quoting=csv.QUOTE_NONNUMERIC
    ),
    "ended.csv": text(CSV.replace("\n", ",\n").replace(",\n", "\n", 1)),
    "mac.csv": text(CSV.replace("\n", "\r")),
    "padded.csv": text(QUOTED.to_csv(index=False, quoting=csv.QUOTE_NONE).replace(",", ", ")),
    "excel.csv": text("sep=;\n" + FRAME.to_csv(index=False, sep=";", decimal=",")),
    "bars.txt": text(FRAME.to_csv(index=False, sep="|")),
    "gzipped.csv": lambda path: path.write_bytes(gzip.compress(CSV.encode())),
    "book.xlsx": lambda path: FRAME.to_excel(path, index=False),
}


@pytest.mark.parametrize("name", SAVERS)
def test_every_container_gives_the_clean_table(name):
    SAVERS[name](Path(name))
    table = read_table(Path(name), Reading(label="kind", ignore="day" if name == "parts" else None))
    assert table.X.to_dict(as_series=False) == FRAME.iloc[:, 1:].to_dict("list")
    assert table.y.tolist() == FRAME.kind.tolist()


@pytest.mark.parametrize(
    ("cells", "decimal", "numbers", "note"),
    [
        (["$1,200.50", "-$3", "($4)", "$ 0"], None, [1200.5, -3, -4, 0], "unit $"),
        (["USD 3700", "usd 12", "0", "NA"], None, [3700, 12, 0, None], "unit USD"),
        (["1.200,5 €", "3 €"], None, [1200.5, 3], "decimal commas"),
        (["12円", "–3円", "—"], None, [12, -3, None], "unit 円"),
        (["37.0%", "−2 %"], None, [37, -2], "unit %"),
        (["1 200", "3\u00a0400", "1'000", "5-"], None, [1200, 3400, 1000, -5], "thousands"),
        (["12,34,567", "900"], None, [1234567, 900], "thousands"),
        (["1.200.000", "1.200"], None, [1200000, 1200], "thousands"),
        (["1.200", "900"], ",", [1200, 900], "thousands"),
        (["1.200", "900"], ".", [1.2, 900], ""),
        (["3,700", "3,600"], ".", [3700, 3600], "thousands"),
        (["1.200", "2.375"], None, [1.2, 2.375], "one and a quarter"),
        (["0,125", "1,5e-3"], None, [0.125, 0.0015], "decimal commas"),
    ],
)
def test_amounts(cells, decimal, numbers, note):
    table = column(cells, decimal=decimal)
    assert table.X["x"].to_list() == numbers
    assert note in " ".join(table.notes)


@pytest.mark.parametrize(
    ("cells", "separator", "words"),
    [
        (["1.200", "900"], ",", "line 2.*--decimal"),
        (["3.700", "3.600"], ";", "--decimal"),
        (["900", "1,200"], ",", "line 3.*--decimal"),
        (["1.5", "2.5", "1,25"], ",", "line 4.*another decimal mark"),
        (["\uff1112", "3", "4"], ",", "line 2"),
        (["5%", "0.05"], ",", "lacks the %"),
        (["12k", "3k"], ",", "not a finite number"),
        (["1.5", "Infinity", "-Infinity"], ",", "--missing=-Infinity,Infinity"),
    ],
)
def test_a_doubt_is_named(cells, separator, words):
    with pytest.raises(ValueError, match=words):
        column(cells, separator)


def test_one_column_does_not_decide_another():
    with pytest.raises(ValueError, match=r"'mass'.*--decimal"):
        read('kind,mass,visits\na,"1,200","1,2"\nb,900,3\n')
    assert read("kind;a;b\nx;1,5;2.5\ny;2;3\n").X.rows() == [(1.5, 2.5), (2, 3)]


@pytest.mark.parametrize(
    "cells",
    [
        ["10.0.0.1", "192.168.100.200"],
        ["192.168.100.200", "172.116.100.201"],
        ["01.02.2020", "03.04.2021"],
        ["2020-01-02", "2021-03-04"],
        ["<100"] * 7 + ["no savings", ">=1000"],
        ["1st", "2nd"] * 3,
        ["90210"] * 300 + ["01234"],
    ],
)
@pytest.mark.filterwarnings("error")
def test_codes_are_text(cells):
    assert column(cells).X["x"].to_list() == cells


def test_codes_can_be_numbers_and_mixed_currencies_cannot():
    assert column(["007", "010"], numbers="x").X["x"].to_list() == [7, 10]
    with pytest.warns(UserWarning, match="mixes the units 'USD', 'EUR'"):
        assert column(["USD 3", "EUR 4"]).X["x"].to_list() == ["USD 3", "EUR 4"]


@pytest.mark.parametrize("ending", ["csv", "parquet", "jsonl"])
def test_the_flag_that_infinity_names_works(run, ending):
    table, name = FRAME.replace(FRAME.rate[3], np.inf), f"in.{ending}"
    Path("in.jsonl").write_text("\n".join(map(json.dumps, table.to_dict("records"))))
    table.to_csv("in.csv", index=False), table.to_parquet("in.parquet")
    assert (ran := run(f"floor {name} {MOVE}")).refused("'rate'", "--missing=inf")
    assert (
        "With missing cells: 'rate'"
        in run(f"floor {name} {MOVE} {ran.err.split('pass ')[1].split()[0]}").err
    )


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", range(4))
def test_the_short_cuts_change_nothing(seed, monkeypatch):
    """The oracle is Python's `csv`, and the typing of text with no short cut."""
    rng = np.random.default_rng(seed)
    monkeypatch.setattr(csv_reader, "SAMPLED_ROWS", 4)
    odd = [
        "",
        "NA",
        "nan",
        "007",
        "-0",
        "+3",
        " 4",
        "1.200",
        "1e3",
        "inf",
        "x",
        '5"',
        '"a,b"',
        '"a\nb"',
        '"',
        "1,2",
        "\n",
        '"7"',
        "9" * 20,
        "a\rb",
    ]

    def outcome(text, **flags):
        try:
            table = read(text, separator=",", **flags)
        except ValueError as error:
            return str(error)
        return (
            table.X.schema,
            table.X.rows(),
            table.sheet.all_written.select(pl.all().str.strip_chars()).rows(),
            [*table.sheet.lines],
        )

    for _ in range(60):
        rows = [["ab"[k % 2], str(k), f"{k}.5", "w"] for k in range(9)]
        for _ in range(rng.integers(3)):
            rows[rng.integers(9)][rng.integers(1, 4)] = rng.choice(odd)
        content = "kind,p,q,r\n" + "".join(",".join(row) + "\n" for row in rows)
        # An encoding sends the text through `csv`, and a word for missing turns off the short cut.
        assert outcome(content) == outcome(content, encoding="utf-8", missing="nothing"), content


@pytest.mark.parametrize("spellings", [("1", "1.0"), ("1", "1e0"), ("True", "TRUE")])
def test_one_label_in_two_spellings_is_one_class(spellings):
    other = "False" if "True" in spellings else "0"
    table = read("kind,x\n" + "".join(f"{label},1\n" for label in (*spellings, other)))
    assert sorted(table.class_sizes().values()) == [1, 2]


@pytest.mark.parametrize("word", ["NA", "", "null"])
@pytest.mark.parametrize("flags", ["-o out.csv", "-o out.csv --split", "-o out.parquet"])
def test_rows_without_a_label_are_left_out_and_written_unmoved(run, word, flags):
    FRAME.assign(kind=FRAME.kind.mask(FRAME.index.isin([2, 7]), word)).to_csv("in.csv", index=False)
    FRAME.drop([2, 7]).to_csv("clean.csv", index=False)
    ran = run(f"attack in.csv {MOVE} {flags} --json")
    assert "left out 2 rows with no label, from line 4" in ran.err
    out = (pd.read_csv if "csv" in flags else pd.read_parquet)(flags.split()[1])
    out = out.set_index("source") if "split" in flags else out
    assert (
        (out.loc[[2, 7], ["rate", "amount"]] == FRAME.loc[[2, 7], ["rate", "amount"]]).all().all()
    )
    assert set(out.index) == set(range(30))
    assert ran.json["cost"] == run(f"attack clean.csv {MOVE} {flags} --json").json["cost"]


def test_a_class_may_be_called_na_or_total():
    content = "kind,x\nNA,1\nEU,2\nNA,3\nEU,4\nEU,4\nTotal,5\n"
    assert read(content, text="kind").class_sizes() == {"EU": 3, "NA": 2, "Total": 1}
    assert len(read(CSV.replace("spam", "total loss")).y) == 30


@pytest.mark.parametrize(
    "row",
    [
        "Total,,1,2",
        "Grand total,,,5",
        "15,Summe,3,4",
        f"Yhteensä,,,{FRAME.amount.sum()}",
        "Subtotal,,1,2\nSubtotal,,1,2",
        "ham,Subtotal,1,2",
        f"All,,5,{FRAME.amount.sum()}",
    ],
)
def test_a_row_of_totals_is_named(row):
    with pytest.raises(ValueError, match=r"line 32.*totals"):
        read(f"{CSV}{row}\n")


def test_cells_that_did_not_move_are_written_as_they_came(run):
    lines = ["kind;zip;size;fee", "a;01234;1,50;3,0 €", "b;01234;1,50;9,00 €", "b;90210;1E2;n/a"]
    Path("in.csv").write_text("\n".join(lines), "utf-8")
    assert (
        run("attack in.csv --label kind --norm linf --budget fee=0.5 --movers a -o out.csv").status
        == 0
    )
    lines[1] = lines[1].replace("3,0", "3,5")
    assert [*csv.reader(Path("out.csv").read_text("utf-8").splitlines())] == [
        line.split(";") for line in lines
    ]


def test_the_whole_of_arff():
    head = "% note\n@RELATION 'a b'\n@attribute 'x y' integer\n@attribute n {-1,0,1}\n"
    head += "@attribute d date 'yyyy-MM'\n@attribute s string\n@attribute kind {thé,'b c'}\n@DATA\n"
    rows = "1.5,-1,2020-01,'it\\'s',thé\n?,1,?,z,'b c', {50}\n{0 2, 2 2020-02, 3 z, 4 'b c'}\n"
    Path("in.arff").write_text(head + rows, "utf-8")
    table = read_table(Path("in.arff"), Reading(label="kind", numbers="n"))
    assert table.X.rows() == [
        (1.5, -1, "2020-01", "it's"),
        (None, 1, None, "z"),
        (2, -1, "2020-02", "z"),
    ]
    assert (table.y.tolist(), table.weight.tolist()) == (["thé", "b c", "b c"], [1, 50, 1])
    assert "--numbers, in 'n'" in " ".join(read_table(Path("in.arff"), Reading(label="kind")).notes)


@pytest.mark.parametrize(
    ("rows", "has_row_names"),
    [("r1,a,1\nr2,b,2\nr3,a,3\n", True), ("a,1,\nb,2,\na,3,\n", False)],
)
def test_a_trailing_separator_is_not_reported_as_row_names(rows, has_row_names):
    table = read("kind,x\n" + rows)
    assert table.X["x"].to_list() == [1, 2, 3]
    assert ("row names in the first column" in table.notes) == has_row_names


@pytest.mark.parametrize("labels", ["y.npy", "y.txt", "y.csv"])
def test_an_array_with_a_file_of_labels(run, labels):
    np.save("X.npy", FRAME[["rate", "amount"]]), np.save("y.npy", FRAME.kind.to_numpy(str))
    FRAME.kind.to_csv("y.txt", index=False, header=False), FRAME.kind.to_csv("y.csv", index=False)
    Path("in.csv").write_text(CSV, "utf-8")
    found = run(f"floor X.npy --labels {labels} --norm linf --budget 900 --proof p.npz --json").json
    assert found["lower"] == run(f"floor in.csv {MOVE} --ignore town --json").json["lower"]
    assert run("verify p.npz X.npy").status == 0
    assert run("floor X.npy --budget 1").refused("--labels")


@pytest.mark.parametrize(
    "data",
    [CSV.encode(), gzip.compress(CSV.encode()), FRAME.to_parquet()],
    ids=["csv", "gz", "parquet"],
)
def test_standard_input(run, monkeypatch, data):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
    assert "30 rows" in run(f"attack - {MOVE} -o out.csv").err
    assert pd.read_csv("out.csv").town.tolist() == FRAME.town.tolist()


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("old.xls", b"\xd0\xcf\x11\xe0" + bytes(99), ".xls"),
        ("a.json", b'{"rows": [{"kind": 1}]}', "nested JSON"),
        ("a.jsonl", b'{"kind":1,"x":{"a":1}}\n{"kind":0,"x":{"a":2}}', "'x' holds nested JSON"),
        ("a.parquet", FRAME.assign(kind=[[1]] * 30).to_parquet(), "one label"),
        ("a.csv", b"kind,x\na,1\nb\n", "line 3 has 1 cells"),
        ("a.csv", b"kind,x\n" + b"a,1\n" * 300 + b"b,2,3\n", "line 302 has 3 cells"),
    ],
    ids=range(6),
)
def test_what_is_not_read_is_named(run, name, content, words):
    Path(name).write_bytes(content)
    assert run(f"floor {name} {MOVE}").refused(name, words)


def test_a_header_of_column_numbers_is_not_taken_for_a_row():
    with pytest.raises(ValueError, match="--header"):
        read(pd.DataFrame(RNG.integers(2, size=(9, 4))).to_csv(index=False), label="3")
    assert len(read("e,x,s\np,x,y\ne,b,s\np,x,s\n", label="0").y) == 4


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_a_failed_write_names_the_file(run, monkeypatch, ending):
    def fail(*_, **__):
        raise OSError("No space left on device (os error 28)")

    Path("in.csv").write_text(CSV, "utf-8")
    monkeypatch.setattr(pl.DataFrame, f"write_{ending}", fail)
    assert run(f"attack in.csv {MOVE} -o out.{ending}").refused(f"out.{ending}", "No space")


@pytest.mark.parametrize("name", ["leading-zeros", "labels-NA"])
def test_a_proof_of_a_file_that_is_now_read_otherwise_still_verifies(run, name):
    ran = run(f"verify {STORED / f'{name}.npz'} {STORED / f'{name}.csv'} --json")
    assert ran.json["lower"] == pytest.approx(0.5)
    assert "earlier version" in ran.err
    Path("other.csv").write_text((STORED / f"{name}.csv").read_text().replace("5", "6"))
    assert run(f"verify {STORED / f'{name}.npz'} other.csv").status == 1


def test_what_only_looks_like_something_else():
    assert read("x^2,kind\nx^3,a\n").X.rows() == [("x^3",)]
    assert read("kind,x\n0,1\n1,2\n.,3\nNone,4\n").class_sizes() == {"0": 1, "1": 1}
    with pytest.warns(UserWarning, match="if those are amounts"):
        column([f'="{k}"' for k in range(9)])
    for content, words in {
        "x,kind\n12,200,a\n25,200,b\n37,200,a\n": "line 2 has 3 cells",
        "kind\tx\tz\na\t1.200\t1.000.000\nb\t2.300\t5\n": "--decimal",
        "kind,x\n" + "a,u\nb,v\n" * 3 + "kind,x\n": "line 8 repeats the header",
    }.items():
        with pytest.raises(ValueError, match=words):
            read(content)
