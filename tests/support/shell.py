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
