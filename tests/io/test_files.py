import bz2
import gzip
import lzma
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
import skops.io

import blunt
from blunt.io import source

pytestmark = pytest.mark.filterwarnings("ignore:What cannot move")

STORED = Path(__file__).parents[1] / "stored"
RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "id": [f"r{k:03}" for k in range(40)],
        "größe": RNG.normal(5, 1, 40).round(2),
        "count": pd.array([None, *RNG.integers(0, 9, 39)], dtype="Int64"),
        "note": RNG.choice(["=1+1", "{=A1}", "none"], 40),
        "kind": np.resize(["ham", "spam", "ham", "phish"], 40),
    }
)
CSV = FRAME.to_csv(index=False, lineterminator="\n")
FLAGS = "--label kind --ignore id --norm linf --budget 0.6 --frozen GRÖSSE --lipschitz 1 --tol 1e-7"
BUDGET = blunt.Budget(0.6, norm="linf", ignore="id", frozen="größe")


def arff():
    head = "@relation mail\n@attribute id numeric\n@attribute größe real\n@attribute count real\n"
    head += "@attribute note {a,b,c}\n@attribute kind {ham,spam,phish}\n@data\n"
    coded = FRAME.assign(id=0, note=FRAME.note.map({"=1+1": "a", "{=A1}": "b", "none": "c"}))
    return head + coded.to_csv(header=False, index=False, na_rep="?")


def titled_workbook(path):
    with pd.ExcelWriter(
        path, engine="xlsxwriter", engine_kwargs={"options": {"strings_to_formulas": False}}
    ) as book:
        FRAME.replace("{=A1}", "A1").to_excel(book, index=False, startrow=2, startcol=1)
        book.sheets["Sheet1"].write(0, 0, "Mail received")


SAVERS = {
    "plain.csv": lambda path: path.write_text(CSV, "utf-8"),
    "windows.csv": lambda path: path.write_text(CSV, "cp1252", newline="\r\n"),
    "unicode.txt": lambda path: path.write_text(CSV.replace(",", "\t"), "utf-16"),
    "european.csv": lambda path: FRAME.to_csv(path, sep=";", decimal=",", na_rep="n/a"),
    "titled.csv": lambda path: path.write_text(f"Mail,,,,\n,,,,\n{CSV}\n\n", "utf-8-sig"),
    "null.csv": lambda path: FRAME.to_csv(path, index=False, na_rep=" NULL "),
    "packed.tsv.gz": lambda path: path.write_bytes(gzip.compress(CSV.replace(",", "\t").encode())),
    "packed.csv.bz2": lambda path: path.write_bytes(bz2.compress(CSV.encode())),
    "packed.csv.xz": lambda path: path.write_bytes(lzma.compress(CSV.encode())),
    "typed[1].parquet": lambda path: FRAME.set_index(RNG.permutation(40)).to_parquet(path),
    "book.xlsx": titled_workbook,
    "weka.arff": lambda path: path.write_text(arff(), "utf-8"),
}


@pytest.fixture(autouse=True)
def table(run):
    Path("in.csv").write_text(CSV, "utf-8")


@pytest.mark.parametrize("name", SAVERS)
def test_every_way_of_saving_gives_the_same_floor(run, name):
    SAVERS[name](Path(name))
    expected = blunt.floor(FRAME.iloc[:, :4], FRAME.kind, BUDGET, lipschitz=1, tol=1e-7).lower
    assert run(f"floor {name} {FLAGS} --proof p.npz --json").json["lower"] == pytest.approx(
        expected
    )
    assert run("verify p.npz in.csv --json").json["lower"] == pytest.approx(expected)


@pytest.mark.parametrize("name", ["x.parquet", "x.xlsx", "x.csv.gz", "x.csv.xz", "x.arff", "x.svm"])
def test_damaged_files(run, name):
    Path(name).write_bytes(gzip.compress(CSV.encode())[:50])
    assert run(f"floor {name} {FLAGS}").refused(name, "not a whole")


def test_libsvm(run):
    Path("heart").write_text("+1 1:0.5 3:1\n-1 2:1 3:1\n-1 1:4\n")
    found = run("curve heart --format libsvm --budgets 1 --norm linf --frozen 3 --json").json
    assert found["touch_radius"] == 0.5
    assert run("curve heart --budgets 1 --norm linf --frozen 3 --json").json == found
    Path("wide.svm").write_text("1 2000000000:1\n0 1:1\n")
    assert run("floor wide.svm --budget 1").refused("past the limit")


def test_a_file_that_unpacks_past_the_limit(run, monkeypatch):
    monkeypatch.setattr(source, "MAX_TEXT_BYTES", 10_000)
    Path("big.csv.gz").write_bytes(gzip.compress(CSV.encode() * 50))
    assert run(f"floor big.csv.gz {FLAGS}").refused("unpacks to more")


@pytest.mark.parametrize("ending", ["csv", "parquet", "xlsx"])
def test_what_did_not_move_is_written_as_it_was(run, ending):
    flags = "--label kind --ignore id --norm linf --budget 1 --integer count --positive ham"
    assert run(f"attack in.csv {flags} --movers rest -o out.{ending}").status == 0
    read = {"csv": pd.read_csv, "parquet": pd.read_parquet, "xlsx": pd.read_excel}[ending]
    written, ham = read(f"out.{ending}"), FRAME.kind == "ham"
    for column in ("id", "note", "kind"):
        assert written[column].tolist() == FRAME[column].tolist()
    moves = (written[["größe", "count"]] - FRAME[["größe", "count"]].astype(float)).abs()
    assert moves[ham].max().max() == 0
    assert set(moves["count"].dropna()) == {0, 1}
    assert written["count"].isna().tolist() == FRAME["count"].isna().tolist()
    if ending == "xlsx":
        assert {cell.data_type for cell in openpyxl.load_workbook("out.xlsx").active["D"]} == {"s"}
    if ending == "parquet":
        assert pl.read_parquet("out.parquet")["count"].dtype == pl.Int64


def test_text_cannot_go_into_an_npz(run):
    assert run("attack in.csv --label kind --budget 1 -o out.npz").refused("'id'", ".parquet")


def test_the_run_says_how_it_read_the_table(run):
    notes = run(f"floor in.csv {FLAGS} --movers spam").err
    assert notes.splitlines()[1:7] == [
        "Columns that move: 'count'.",
        "Frozen numbers: 'größe'.",
        "Frozen text: 'note'.",
        "With missing cells: 'count'.",
        "Classes that move: 'spam'.",
        "Ignored: 'id'.",
    ]


def test_warnings(run):
    FRAME.assign(mass=RNG.normal(0, 1e4, 40), row=range(40)).to_csv("in.csv", index=False)
    notes = run("floor in.csv --label kind --budget 1").err
    for words in ("'mass' spreads", "'id', 'row' look like ids", "already tells the classes"):
        assert words in notes
    assert (
        "Warning" not in run("floor in.csv --label kind --budget 1 --ignore id,row --scale std").err
    )


def test_a_column_of_numbers_never_turns_into_text_unnoticed(run):
    FRAME.assign(price=["unknown"] * 30 + list(range(10))).to_csv("in.csv", index=False)
    command = "floor in.csv --label kind --budget 1 --ignore id"
    assert run(command).refused("line 2", "'price'", "'unknown'", "--missing")
    assert "With missing cells: 'count', 'price'" in run(f"{command} --missing unknown").err
    assert "Frozen text: 'note', 'price'" in run(f"{command} --text price").err


def test_a_version_1_budget_file_and_flags_agree(run):
    flags = (
        "--norm linf --budget größe=0.5,count=2 --scale größe=2 --movers spam,phish --ignore id "
        "--free note --bounds count=0:,größe=1:9 --increase-only count --integer count"
    )
    command, file = "floor in.csv --label kind --json", STORED / "budget-v1.toml"
    found = run(f"{command} --budget-file {file} --proof p.npz").json
    assert found == run(f"{command} {flags}").json
    in_python = blunt.floor(FRAME.iloc[:, :4], FRAME.kind, blunt.Budget.from_toml(file))
    assert 0 < found["lower"] == pytest.approx(in_python.lower, abs=1e-4)
    assert "--ignore" in run("verify p.npz in.csv").out
    assert run(f"{command} --budget-file {file} --budget 0").json["lower"] < found["lower"]
    Path("bad.toml").write_text("radius = 1\nfrozn = []\n")
    assert run(f"{command} --budget-file bad.toml").refused("'frozn'", "'frozen'")


def test_a_version_2_proof_still_opens(run):
    claim = run(f"verify {STORED / 'proof-v2.npz'} {STORED / 'proof-v2.csv'} --json").json
    # Only the spam row of size 3 can fall to a ham row of its own colour.
    assert claim["lower"] == pytest.approx(0.25)
    assert (claim["budget"]["movers"], claim["budget"]["decrease_only"]) == (["spam"], ["size"])


def test_every_verb_serves_a_mixed_table(run):
    flags = "in.csv --label kind --ignore id --positive ham --movers rest --frozen größe --json"
    assert run(f"bound {flags} --budget 1 --lipschitz 0.1").json["lower"] > 0.6
    assert run(f"attack {flags} --budget 1 --lipschitz 0.1").json["floor"]["lower"] > 0.6
    assert len(run(f"compare {flags} --budgets 1,2 --cv 2").json["radii"]) == 2
    assert run(f"train {flags} --cv 2 -o m.skops").json["columns"] == ["größe", "count", "note"]
    model = skops.io.load("m.skops", trusted=skops.io.get_untrusted_types(file="m.skops"))
    assert set(model.predict(pd.read_csv("in.csv")[model.blunt_["columns"]])) <= {"ham", "rest"}


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--budget 1 --frozen cuont", ["did you mean 'count'"]),
        ("--budget 1 --frozen kind", ["is the label"]),
        ("--budget 1 --positive eggs", ["'eggs'", "'ham'"]),
        ("--budget 1 --integer count", ["linf"]),
        ("--budget count=x", ["--budget"]),
        ("", ["--budget"]),
        ("--budget 1 --label größe", ["continuous"]),
    ],
)
def test_refusals(run, flags, words):
    label = "" if "--label " in flags else "--label kind"
    assert run(f"floor in.csv {label} {flags}").refused(*words)


def test_stray_spellings_and_a_row_of_units_are_noticed(run):
    Path("in.csv").write_text(CSV.replace("spam", "Spam.", 1), "utf-8")
    assert "'Spam.', 'spam' count as different" in run(f"floor in.csv {FLAGS}").err
    Path("in.csv").write_text(CSV.replace("\n", "\n-,-,-,-,class\n", 1), "utf-8")
    assert run(f"floor in.csv {FLAGS}").refused("line 2", "units")


def test_a_budget_file_can_ignore_a_column_with_quotes_in_its_name(run):
    FRAME.rename(columns={"id": 'a "b", c\\d'}).to_csv("in.csv", index=False)
    Path("b.toml").write_text("radius = 1\nignore = ['a \"b\", c\\d']\n")
    ran = run("floor in.csv --label kind --budget-file b.toml")
    assert ran.status == 0
    assert "Frozen text: 'note'." in ran.err


def test_the_summary_of_an_attack_promises_no_more_than_it_shows(run):
    flags = "--label kind --ignore id --positive ham --movers rest --budget 1.5"
    out = run(f"attack in.csv {flags} --free note --integer count --lipschitz 1").out
    assert "On the moved rows, less their free columns," in out
    assert "could be gained" in out
    assert "reaches it" not in out
