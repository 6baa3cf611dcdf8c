import re
import sys

import models
from support import ROOT, run


def test_tokens_equal_a_single_process_with_and_without_a_cut():
    example = ROOT / "examples/model/disaggregate.py"
    output = run(ROOT / "tools/netlab", sys.executable, example, models.REAL, timeout=900).stdout
    print(output)
    assert "all 32 tokens are equal" in output
    assert int(re.findall(r"(\d+) failovers", output)[1]) > 0
