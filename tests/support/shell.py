"""An IPython shell in this process, which leaves nothing behind."""

import sys
from contextlib import contextmanager

from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config


@contextmanager
def ipython_shell(folder):
    main = sys.modules["__main__"]
    config = Config(HistoryManager={"enabled": False})
    shell = InteractiveShell.instance(config=config, ipython_dir=str(folder))
    shell.run_line_magic("xmode", "Minimal")  # the others take a while to colour
    try:
        yield shell
    finally:
        shell.cleanup()
        InteractiveShell.clear_instance()
        sys.modules["__main__"] = main


class Notebook:
    """Its attributes are the shell's variables."""

    def __init__(self, shell):
        self.shell = shell

    def __getattr__(self, name):
        return self.shell.user_ns[name]

    def attempt(self, text, cell_id=None, **options):
        return self.shell.run_cell(text, store_history=True, cell_id=cell_id, **options)

    def run(self, text, cell_id=None, **options):
        outcome = self.attempt(text, cell_id, **options)
        outcome.raise_error()
        return outcome.result

    def graph(self, text, cell_id=None, **options):
        return self.run(f"%%graph g\n{text}", cell_id, **options)

    @property
    def names(self):
        return " ".join(node.name for node in self.g)
