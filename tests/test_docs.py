import re
from pathlib import Path

import pytest

import blunt

ROOT = Path(__file__).parents[1]
PAGES = {path: path.read_text("utf-8") for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]}
WITH_CODE = [path for path, text in PAGES.items() if "```python" in text]


@pytest.mark.parametrize("page", WITH_CODE, ids=lambda path: path.name)
def test_the_examples_run(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(re.findall(r"```python\n(.*?)```", PAGES[page], re.DOTALL)), {})
    assert capsys.readouterr().out


def test_links_and_names_exist():
    for page, text in PAGES.items():
        for target in re.findall(r"\]\((?!http)([^)#]+)", text):
            assert (page.parent / target).exists(), (page.name, target)
        for name in re.findall(r"\bblunt\.([A-Za-z]\w+)", text):
            assert name in blunt.__all__, (page.name, name)
    assert all(getattr(blunt, name) for name in blunt.__all__)
