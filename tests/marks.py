import pytest


def slow_unless(cases, *quick):
    """Marks all but the `quick` cases as slow, so that only `make test-all` runs them."""
    return [pytest.param(case, marks=[pytest.mark.slow] * (case not in quick)) for case in cases]
