import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import oracles
import pandas as pd
import polars as pl
import pytest
from PIL import Image

CLEAN = "width,höhe,kind\n0.5,1,a\n1.5,2,a\n2.5,0,a\n6,4.25,b\n7,3,b\n"
X, Y = np.array([[0.5, 1], [1.5, 2], [2.5, 0], [6, 4.25], [7, 3]]), np.array(list("aaabb"))
OPTIMUM = oracles.transport_cost(X, Y, radius=0.5)
ATTACK = "attack in.csv --budget 0.5 --label"


def save(text, encoding="utf-8"):
    Path("in.csv").write_bytes(text.encode(encoding))


def test_summary_and_output(run):
    save(CLEAN)
    ran = run(f"{ATTACK} kind -o out.csv")
    written = pd.read_csv("out.csv")
    assert list(written) == ["width", "höhe", "kind"]
    assert written.kind.tolist() == Y.tolist()
    assert np.linalg.norm(written.iloc[:, :2] - X, axis=1) == pytest.approx(0.5)
    before, after = (oracles.transport_cost(rows, Y) ** 0.5 for rows in (X, written.iloc[:, :2]))
    assert f"{before:.6g} before, {after:.6g} after" in ran.out
    assert f"below {OPTIMUM**0.5:.6g}" in ran.out
    assert "Largest move: 0.5" in ran.out
    assert "5 rows (3 of 'a', 2 of 'b')" in ran.err


@pytest.mark.parametrize(
    ("text", "encoding", "flags"),
    [
        (CLEAN, "utf-8-sig", "kind"),
        (CLEAN, "utf-8", "-1"),
        (CLEAN, "utf-16", "kind"),
        (CLEAN, "cp1252", "kind"),
        (CLEAN, "utf-16-le", "kind --encoding utf-16-le"),
        (CLEAN.replace(",", ";").replace(".", ","), "utf-8", "kind"),
        (CLEAN.replace("\n", "\r\n"), "utf-8", "kind"),
        (CLEAN.replace(",", "\t"), "utf-8", "kind"),
        (CLEAN.replace(",", ", "), "utf-8", "KIND"),
        (CLEAN.replace(",", ";").replace(".", ","), "utf-8", "kind --decimal ,"),
        (CLEAN.replace("a\n", "a\n\n,,\n"), "utf-8", "kind"),
        (CLEAN.replace("\n", ",\n"), "utf-8", "kind"),
        (CLEAN.split("\n", 1)[1], "utf-8", "2"),
        ("Parts list\n\n" + CLEAN, "utf-8", "kind"),
        ("1,2\n" + CLEAN, "utf-8", "kind --skip-rows 1"),
        (CLEAN.replace("width,höhe", "0,1"), "utf-8", "kind --header"),
        (CLEAN + "1,1,c\n", "utf-8", "kind --classes a,b"),
    ],
)
def test_other_ways_to_save_a_table_give_the_same_result(run, text, encoding, flags):
    save(text, encoding)
    assert run(f"{ATTACK} {flags} --json").json["cost_bound"] == pytest.approx(OPTIMUM)


@pytest.mark.parametrize(
    ("text", "flags", "words"),
    [
        (CLEAN.replace("4.25", "4 kg"), "kind", ["line 5", "'höhe'", "--text"]),
        (CLEAN.replace("4.25", "inf"), "kind", ["line 5", "'inf'"]),
        (CLEAN.replace("4.25", "tall"), "kind", ["line 5", "'tall'", "--ignore"]),
        (CLEAN.replace("4.25,", ""), "kind", ["line 5 has 2 cells"]),
        ("x,kind\n1,\n2,NA\n", "kind", ["no row has a label"]),
        (CLEAN.replace(",b", ",a"), "kind", ["every row has the label 'a'"]),
        ("x;kind\n1,250;a\n2,500;b\n", "kind", ["line 2", "--decimal"]),
        ("x,1,a\n" + CLEAN.split("\n", 1)[1], "2", ["line 1", "--no-header"]),
        ("1,2\n" + CLEAN.split("\n", 1)[1], "2", ["line 1"]),
        ("", "kind", ["no rows"]),
        ("width,höhe,kind\n", "kind", ["no rows"]),
        (CLEAN, "knid", ["'knid'", "did you mean 'kind'"]),
        (CLEAN, "3", ["no column '3'"]),
        (CLEAN, "kind --classes a,z", ["'z'", "'a', 'b'"]),
        (CLEAN, "kind --budget -1", ["radius", "-1"]),
        (CLEAN, "kind --encoding ascii", ["--encoding"]),
        (CLEAN, "kind -o nowhere/out.csv", ["nowhere"]),
        (CLEAN, "kind -o out.txt", ["must end in .csv"]),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(run, text, flags, words):
    save(text)
    usual = [each for each in ("-o out.csv", "--budget 1") if f" {each.split()[0]} " not in flags]
    assert run(f"attack in.csv {' '.join(usual)} --label {flags}").refused(*words)
    assert [path.name for path in Path().iterdir()] == ["in.csv"]


def test_a_missing_file(run):
    assert run(f"{ATTACK} kind").refused("in.csv", "No such file")


@pytest.mark.parametrize("link", [None, os.symlink, os.link])
def test_the_input_is_never_overwritten(run, link):
    save(CLEAN)
    if link:
        link("in.csv", "other.csv")
    assert run(f"{ATTACK} kind -o {'other.csv' if link else './in.csv'}").refused("is the input")
    assert Path("in.csv").read_text(encoding="utf-8") == CLEAN


def test_a_failed_write_leaves_the_old_output(run, monkeypatch):
    def fill_the_disk(frame, file, **_):
        file.write(b"half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(pl.DataFrame, "write_csv", fill_the_disk)
    save(CLEAN)
    Path("out.csv").write_text("old")
    assert run(f"{ATTACK} kind -o out.csv").refused("out.csv", "No space")
    assert Path("out.csv").read_text() == "old"
    assert len(list(Path().iterdir())) == 2


@pytest.mark.parametrize(
    ("output", "flags"),
    [("out.csv", "--label kind --sample-weight weight --ignore source"), ("out.npz", "")],
)
def test_split_output_reads_back_at_the_optimum(run, output, flags):
    save(CLEAN)
    assert "That is the optimum" in run(f"{ATTACK} kind --split -o {output}").out
    assert run(f"attack {output} --budget 0 --json {flags}").json["cost"] == pytest.approx(OPTIMUM)


def test_ignored_columns_and_labels_are_copied_as_text(run):
    save('id,x,y\n007,1,01\n"a,""b",2,01\n1e3,5,2.0\n')
    run(f"{ATTACK} y --ignore id -o out.csv")
    assert Path("out.csv").read_text() == 'id,x,y\n007,1.5,01\n"a,""b",2.5,01\n1e3,4.5,2.0\n'


def test_npz_images_keep_their_shape_and_their_place_in_the_file(run):
    images = np.random.default_rng(0).integers(0, 256, (9, 2, 3), dtype=np.uint8)
    np.savez("in.npz", x_train=images, y_train=np.arange(9) % 3, y_test=[0])
    ran = run("attack in.npz --classes 0,2 --budget 8 --norm linf -o out.npz --json")
    with np.load("out.npz") as out:
        assert out["source"].tolist() == [0, 2, 3, 5, 6, 8]
        assert np.abs(out["X"] - images[out["source"]]).max() == pytest.approx(8)
        assert ran.json["cost"] == pytest.approx(oracles.transport_cost(out["X"], out["y"]))


def test_bad_archives(run):
    np.savez("in.npz", X=np.array([{}, {}]), y=[0, 1])
    assert run("attack in.npz --budget 1").refused("'X'", "numbers")
    np.savez("in.npz", rows=X, y=Y)
    assert run("attack in.npz --budget 1").refused("'rows'", "--features")
    Path("in.npz").write_bytes(Path("in.npz").read_bytes()[:200])
    assert run("attack in.npz --budget 1").refused("not a whole .npz")


def test_progress_shows_on_a_terminal_only(run, monkeypatch):
    save(CLEAN)
    assert "Attacking" not in run(f"{ATTACK} kind").err
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    assert "pairing" in run(f"{ATTACK} kind").err


def test_demo(run):
    assert f"{0.038021672**0.5:.4f}" in run("demo").out
    with Image.open("blunt-demo.png") as picture:
        assert np.asarray(picture).std() > 50


def test_help_imports_no_solver():
    command = [sys.executable, "-X", "importtime", "-m", "blunt", "--help"]
    ran = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in ran.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"numba", "ot", "sklearn"}


def test_only_a_summary_of_large_uneven_data_is_rough(run, monkeypatch):
    monkeypatch.setattr("blunt.cli.attack._MANY_ROWS", 4)
    save(CLEAN)
    assert "--tol 0.003" in run(f"{ATTACK} kind").err
    for flag in ("--json", "--tol 1e-6", "--split"):
        assert "--tol" not in run(f"{ATTACK} kind {flag}").err
