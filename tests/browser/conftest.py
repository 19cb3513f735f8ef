"""One JupyterLab and one Chromium, shared by all the browser tests."""

import os

import pytest
from playwright.sync_api import expect

from benchmarks.lab import PATIENCE_MS, find_chromium, open_lab


@pytest.fixture(scope="session")
def shared_lab(tmp_path_factory):
    give_up = pytest.fail if os.environ.get("WORKBENCH_REQUIRE_BROWSER") == "1" else pytest.skip
    try:
        chromium = find_chromium()
    except LookupError as missing:
        give_up(str(missing))
    expect.set_options(timeout=PATIENCE_MS / 2)
    with open_lab(chromium, tmp_path_factory.mktemp("jupyter")) as lab:
        yield lab


@pytest.fixture
def lab(shared_lab):
    """Every test also checks that the page stayed on loopback, and that no view threw."""
    shared_lab.outside_requests.clear()
    shared_lab.errors.clear()
    yield shared_lab
    assert shared_lab.outside_requests == []
    ours = ("blob:", "/dataflow-workbench/")
    assert [error for error in shared_lab.errors if any(mark in error for mark in ours)] == []


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Keep them on one test worker, so that there is one JupyterLab."""
    for item in items:
        if "shared_lab" in getattr(item, "fixturenames", ()):
            item.add_marker(pytest.mark.xdist_group("browser"))
