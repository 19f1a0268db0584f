"""The quick mode of each suite of benchmarks."""

import pytest

from benchmarks.__main__ import SUITES, main


@pytest.mark.parametrize("suite", SUITES)
def test_a_suite_prints_a_table(suite, capsys):
    main((suite,), quick=True)
    header, _, *rows = (line for line in capsys.readouterr().out.splitlines() if "|" in line)
    assert {row.count("|") for row in rows} == {header.count("|")}
