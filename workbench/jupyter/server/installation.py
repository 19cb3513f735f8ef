"""Whether our two extensions are where Jupyter looks, found out without importing it."""

import site
import sysconfig
from pathlib import Path

_PARTS = {
    "JupyterLab": ("share/jupyter/labextensions/dataflow-workbench", "package.json"),
    "server": ("etc/jupyter/jupyter_server_config.d", "dataflow-workbench.json"),
}


def report() -> list[str]:
    """A line for each extension, for `workbench doctor`."""
    prefixes = [Path(sysconfig.get_path("data")), Path(site.getuserbase())]
    lines = []
    for part, (folder, file) in _PARTS.items():
        found = [prefix / folder for prefix in prefixes if (prefix / folder / file).is_file()]
        missing = "not installed. Install the package again, or in the checkout, run: make setup"
        lines.append(f"{part:<20}{f'installed in {found[0]}' if found else missing}")
    return lines
