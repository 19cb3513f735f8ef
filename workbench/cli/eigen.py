"""`workbench eigen`: the power iteration on a file, with a progress bar."""

import argparse
import math
import sys

from tqdm import tqdm

from workbench.cli import NO_ANSWER, report
from workbench.examples.power_iteration import PowerIteration
from workbench.formats.matrices import read_file


def run(arguments: argparse.Namespace) -> int:
    matrix, note = read_file(arguments.matrix)
    if note:
        report(note)
    with PowerIteration(
        matrix,
        device=arguments.device,
        tol=arguments.tol,
        max_steps=arguments.max_steps,
        emulate=arguments.emulate,
    ) as iteration:
        # The bar counts the residual's digits, since each takes about as many steps as the last.
        digits = -math.log10(iteration.tol)
        layout = "{percentage:3.0f}%|{bar}| {elapsed}{postfix}"
        with tqdm(total=digits, bar_format=layout, miniters=0, disable=None, leave=False) as bar:
            while not iteration.done:
                step = iteration.advance()
                bar.set_postfix_str(f"step {step.step:,}, residual {step.residual:.1e}", False)
                bar.n = max(0, -math.log10(max(iteration.tol, step.residual)))
                bar.update(0)
        result = iteration.result()
    devices = ", ".join(device.label for device in result.trace.devices)
    sys.stdout.write(f"{result}\nRan on {devices}.\n")
    if arguments.trace:
        result.trace.save(arguments.trace)
    return 0 if result.converged else NO_ANSWER
