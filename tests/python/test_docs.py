"""Each Python block of the docs is a whole program. tests/docs runs the C, and tests/servers the servers."""

import re

import pytest
from support import ROOT, run_python

BLOCKS = {
    f"{page.name}:{number}": code
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    for number, code in enumerate(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL))
}


@pytest.mark.parametrize("name", BLOCKS)
def test_a_recipe_runs_without_a_word(name, monkeypatch):
    monkeypatch.setenv("ZCUBE_WIRE", "tcp")
    assert run_python(BLOCKS[name]).stderr == ""
