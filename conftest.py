"""Doctests are written as a notebook would be, with `np` and `wb` already imported."""

import numpy as np
import pytest

import workbench as wb


@pytest.fixture(autouse=True)
def _doctest_names(doctest_namespace):
    doctest_namespace.update(np=np, wb=wb)
