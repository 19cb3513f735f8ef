"""`workbench doctor`: list versions, devices and extensions, and say what is missing."""

import argparse
import os
import platform
import sys
from pathlib import Path

from workbench.cli import version_of
from workbench.devices import discovery
from workbench.jupyter.server import installation

_PACKAGE = Path(__file__).parents[1]


def run(arguments: argparse.Namespace) -> int:
    packages = ("dataflow-workbench", "numpy", "scipy", "jupyterlab", "ipywidgets", "anywidget")
    print(f"Python {platform.python_version()} ({sys.executable})")
    for package in packages:
        print(f"  {package:<20}{version_of(package)}")

    gpus = discovery.find_gpus()
    print(f"Devices\n  CPU:0  {platform.machine()}, {os.cpu_count()} cores")
    for index, name in enumerate(gpus.names):
        print(f"  GPU:{index}  {name}")
    if gpus.problem and gpus.names:
        print(f"  {gpus.problem}")
    elif gpus.problem:
        print(f"  No GPU. {gpus.problem}")
        print("  An emulated GPU needs no hardware: wb.Session(graph, emulate=True).")

    if (_PACKAGE / "static" / "views.js").is_file():
        print("Views\n  built")
    else:
        print("Views\n  not built, so widgets cannot be shown. In the checkout, run: make setup")
    print("Jupyter extensions", *installation.report(), sep="\n  ")
    return 0
