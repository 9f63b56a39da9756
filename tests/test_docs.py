import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import typer
from sklearn.datasets import load_iris

import blunt
from blunt.cli import app

ROOT = Path(__file__).parents[1]
PAGES = {path: path.read_text("utf-8") for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]}
WITH_CODE = [path for path, text in PAGES.items() if re.search(r"```python|^blunt ", text, re.M)]
NOT_SHIPPED = {"adult.data", "nsl-kdd.csv.gz"}


@pytest.mark.parametrize("page", WITH_CODE, ids=lambda path: path.name)
def test_the_examples_run(page, run, capsys):
    iris = load_iris(as_frame=True)
    iris.data.assign(kind=iris.target_names[iris.target]).to_csv("data.csv", index=False)
    names, printed = {}, ""
    for language, code in re.findall(r"```(\w+)\n(.*?)```", PAGES[page], re.DOTALL):
        if language == "python":
            exec(code, names)
            printed += capsys.readouterr().out
        for line in code.replace("\\\n", "").splitlines() if language == "sh" else []:
            words = shlex.split(line, comments=True)
            if words[:1] == ["blunt"] and not NOT_SHIPPED & set(words):
                ran = run(" ".join(words[1:]))
                assert ran.status == 0, (line, ran.err)
                printed += ran.out
    assert printed


def test_links_and_names_exist():
    for page, text in PAGES.items():
        for target in re.findall(r"\]\((?!http)([^)#]+)", text):
            assert (page.parent / target).exists(), (page.name, target)
        for name in re.findall(r"\bblunt\.([A-Za-z]\w+)", text):
            assert name in blunt.__all__, (page.name, name)
    assert all(getattr(blunt, name) for name in blunt.__all__)


def test_the_references_are_whole():
    assert sorted(re.findall(r"::: blunt\.(\w+)", PAGES[ROOT / "docs/python.md"])) == sorted(
        blunt.__all__
    )
    documented = set(re.findall(r"--[a-z-]+", "".join(PAGES.values())))
    for verb, command in typer.main.get_command(app).commands.items():
        assert f"| `{verb} " in PAGES[ROOT / "docs/command-line.md"]
        flags = {flag for option in command.params for flag in option.opts if flag.startswith("--")}
        assert flags <= documented, verb


def test_the_manual_builds_without_warnings(tmp_path):
    build = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", tmp_path]
    built = subprocess.run(build, cwd=ROOT, capture_output=True, text=True)
    assert built.returncode == 0, built.stderr
    assert "How far each row may move" in (tmp_path / "python/index.html").read_text("utf-8")
