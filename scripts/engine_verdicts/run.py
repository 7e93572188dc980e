"""Writes docs/reference/engines.md, the page of explain's verdicts on real engines.

    engines/     runs each engine's RMSNorm on NumPy arrays, as subject.py describes
    judging.py   asks explain about the results, and checks what it says
    float64.py   has the formula for that check
    page.py      writes the page, whose last section says what to install

It exits with 1 if float64 does not confirm a verdict. The page then says which.
"""

import argparse
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from engines import ENGINES
from judging import judge_engine
from page import page

PAGE_PATH = Path(__file__).parents[2] / "docs/reference/engines.md"


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "engines", nargs="*", metavar="ENGINE", help="judge only these, and print the page instead"
    )
    chosen = parser.parse_args().engines
    if not set(chosen) <= set(ENGINES):
        parser.error(f"the engines are {', '.join(ENGINES)}")

    reports = {}
    for module_name in chosen or ENGINES:
        print(module_name, file=sys.stderr)
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            reports[ENGINES[module_name]] = process.submit(judge_engine, module_name).result()
    if chosen:
        print(page(reports), end="")
    else:
        PAGE_PATH.write_text(page(reports))
    trials = [trial for report in reports.values() for trial in report.trials]
    return any(verdict.objection for trial in trials for verdict in trial.verdicts)


if __name__ == "__main__":
    sys.exit(main())
