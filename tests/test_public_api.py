"""What is public stays, with its signature, and docs/api.md names it."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.public_api import INTERNAL

ROOT = Path(__file__).parent.parent
PINNED = {
    line for line in (ROOT / "tests/public_api.txt").read_text().splitlines() if line[0] != "#"
}
pytestmark = pytest.mark.xdist_group("public api")


@pytest.fixture(scope="module")
def surface():
    # In a process of its own, since other tests register ops.
    command = [sys.executable, "-m", "tests.support.public_api"]
    return set(subprocess.check_output(command, cwd=ROOT, text=True).splitlines())


def test_nothing_public_is_removed_or_changed(surface):
    assert sorted(PINNED - surface) == [], "Programs rely on these."


def test_nothing_becomes_public_by_accident(surface):
    assert sorted(surface - PINNED) == [], "Make these private, or keep them for ever: make docs"


def test_the_reference_names_all_that_is_public():
    page = (ROOT / "docs/api.md").read_text()
    named = set(re.findall(r"`(workbench \w+|\w+)", page))
    # Functions and classes, the classes of results, commands, and environment variables.
    kinds = r"workbench\.(?:\w+\.)*(\w+)|([A-Z]\w+)\.|\$ (workbench \w+)|env (\w+)"
    public = {found[found.lastindex] for line in PINNED if (found := re.match(kinds, line))}
    assert {"matmul", "Finding", "workbench serve", "WORKBENCH_TLS_CA"} <= public
    assert public - named == set()
    assert {member.partition(".")[2] for member in INTERNAL} <= named
