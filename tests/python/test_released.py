"""The Python that each release's docs show still runs."""

import sys

import pytest
from support import ROOT, run

PROGRAMS = sorted((ROOT / "tests/released").glob("*/*.py"))


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_released_program_runs_without_a_word(program, monkeypatch):
    monkeypatch.setenv("ZCUBE_WIRE", "tcp")
    assert run(sys.executable, program).stderr == ""
