import re
import shlex
import shutil
import subprocess
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import typer
from bs4 import BeautifulSoup
from sklearn.datasets import load_iris

import blunt
from blunt.cli import app

ROOT = Path(__file__).parents[1]
PAGES = {path: path.read_text("utf-8") for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]}
# These two pages share their slowest commands, so they run as one, under the second's name.
PAYMENTS = ROOT / "docs/payments.md"
COST = ROOT / "docs/cost.md"
WITH_CODE = [
    path
    for path, text in PAGES.items()
    if re.search(r"```python|^blunt ", text, re.M) and path != PAYMENTS
]
# On these pages, every block of text is the output of the code before it.
WITH_OUTPUT = {"README.md", "tutorial.md", "cost.md", "attackers.md"}
NOT_SHIPPED = {
    "old.csv",
    "new.csv",
    "adult.data",
    "nsl-kdd.csv.gz",
    "phishing.csv.gz",
    "adult.test",
}


def commands_in(script):
    """The arguments of each call of blunt whose files ship with it."""
    for line in script.replace("\\\n", "").splitlines():
        words = shlex.split(line, comments=True)
        if words[:1] == ["blunt"] and not NOT_SHIPPED & set(words):
            yield " ".join(words[1:])


@pytest.mark.parametrize("page", WITH_CODE, ids=lambda path: path.name)
def test_the_examples_run(page, run, capsys):
    iris = load_iris(as_frame=True)
    iris.data.assign(kind=iris.target_names[iris.target]).to_csv("data.csv", index=False)
    text = PAGES[page]
    if page == COST:
        text = PAGES[PAYMENTS] + text
    names = {}
    outputs = {}  # of each command that has run
    printed = []  # by each block of code
    for language, code in re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL):
        if language == "python":
            exec(code, names)
            printed.append(capsys.readouterr().out)
        elif language == "sh":
            commands = list(commands_in(code))
            for command in commands:
                if command not in outputs:
                    ran = run(command)
                    assert ran.status == 0, (command, ran.err)
                    outputs[command] = ran.out
            printed.append("".join(outputs[command] for command in commands))
        elif language == "text" and page.name in WITH_OUTPUT:
            require_printed(code, printed[-1])
    assert any(printed)


def require_printed(shown, printed):
    """The last digits of a trained model's score differ between versions of scikit-learn."""
    number = r"\d+(?:\.\d+)?"
    rest = " ".join(printed.split())
    for line in shown.splitlines():
        line = " ".join(line.removeprefix("...").split())
        found = re.search(f"({number})".join(map(re.escape, re.split(number, line))), rest)
        assert found, line
        expected = [float(each) for each in re.findall(number, line)]
        assert [float(each) for each in found.groups()] == pytest.approx(expected, 0.1, 0.05)
        rest = rest[found.end() :]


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


@pytest.fixture(scope="module")
def manual(tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    build = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", folder]
    built = subprocess.run(build, cwd=ROOT, capture_output=True, text=True)
    assert built.returncode == 0, built.stderr
    return folder


def article(manual, name):
    return BeautifulSoup((manual / name / "index.html").read_bytes(), "html.parser").article


def test_the_manual_typesets_its_formulas(manual):
    mathematics = article(manual, "mathematics")
    assert len(mathematics("msub")) > 20
    for code in mathematics("code"):
        code.clear()
    assert not set("_$\\") & set(mathematics.text)


def test_the_reference_has_docstrings_types_and_links_to_results(manual):
    reference = article(manual, "python")
    assert "How far each row may move" in reference.text
    results = {"robust_score": "RobustScore", "evasion_cost": "EvasionCost", "floor": "Floor"}
    for function, result in results.items():
        signature = reference.find(id=f"blunt.{function}").find_next(class_="doc-signature")
        assert "budget: Budget" in signature.text
        assert signature("a")[-1]["href"] == f"#blunt.{result}"


@pytest.mark.skipif(not shutil.which("chromium"), reason="there is no chromium on PATH")
def test_the_manual_in_a_browser(manual):
    from playwright.sync_api import sync_playwright

    handler = partial(SimpleHTTPRequestHandler, directory=manual)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server, sync_playwright() as driver:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        page, requests = browser.new_page(viewport={"width": 1280, "height": 800}), []
        page.on("request", lambda request: requests.append(request.url))
        home = f"http://127.0.0.1:{server.server_port}/"
        any_is_cut = "tables => tables.some(each => each.scrollWidth > each.clientWidth + 1)"
        for path in manual.rglob("index.html"):
            page.goto(home + path.relative_to(manual).as_posix())
            tables = page.locator(".md-typeset__scrollwrap, .md-typeset table")
            for width in (390, 1280):
                page.set_viewport_size({"width": width, "height": 800})
                assert not tables.evaluate_all(any_is_cut), (path.parent.name, width)
        for query, found in (("--label", "command-line"), ("l2", "budgets")):
            page.goto(home + "index.html")
            page.get_by_placeholder("Search").press_sequentially(query)
            page.locator(f".md-search-result a[href*='{found}']").first.wait_for(state="attached")
        browser.close()
        server.shutdown()
    assert all(url.startswith((home, "data:")) for url in requests)
