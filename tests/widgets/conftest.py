import threading

import pytest

from tests.support.shell import Notebook, ipython_shell


@pytest.fixture
def press():
    """Send a widget a command as its page does, and wait for any run that it starts."""

    def press(widget, command, *buffers, wait=True, **arguments):
        widget._handle_custom_msg({"type": command, **arguments}, list(map(memoryview, buffers)))
        if wait and hasattr(widget, "_background"):
            widget._background.wait()

    return press


@pytest.fixture
def until():
    """Wait until a widget's document meets a condition, and give the document."""

    def until(widget, name, condition):
        trait, met = f"_{name}_document", threading.Event()
        widget.observe(lambda change: condition(change.new) and met.set(), trait)
        assert condition(getattr(widget, trait)) or met.wait(60)
        return getattr(widget, trait)

    return until


@pytest.fixture(scope="module")
def ipython(tmp_path_factory):
    with ipython_shell(tmp_path_factory.mktemp("ipython")) as shell:
        shell.run_line_magic("load_ext", "workbench")
        yield shell


@pytest.fixture
def book(ipython):
    before = set(ipython.user_ns)
    ipython.run_cell("import numpy as np, workbench as wb")
    yield Notebook(ipython)
    for name in set(ipython.user_ns) - before:
        del ipython.user_ns[name]
