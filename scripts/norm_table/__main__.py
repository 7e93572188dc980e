"""Writes io/models/table.inc from the installed transformers. docs/models.md says how to run it."""

import argparse
import gc
import logging
import sys
import warnings
from pathlib import Path

import transformers
from building import TYPES
from table import HEADER, lines_for

TABLE = Path(__file__).resolve().parents[2] / "io/models/table.inc"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("types", nargs="*", metavar="TYPE", help="rewrite only these types' rows")
    chosen = parser.parse_args().types
    if unknown := sorted(set(chosen) - set(TYPES)):
        parser.error(f"transformers has no model of type {', '.join(unknown)}")
    warnings.simplefilter("ignore")
    transformers.logging.set_verbosity(logging.CRITICAL)

    header = HEADER.format(transformers.__version__)
    lines: list[str] = []
    if chosen:
        text = TABLE.read_text()
        if not text.startswith(header):
            parser.error("the table is from another transformers: name no type, to rewrite it all")
        lines = text.removeprefix(header).splitlines()
        lines = [line for line in lines if line.split('"')[1] not in chosen]
    for model_type in chosen or TYPES:
        print(model_type, file=sys.stderr)
        lines += lines_for(model_type)
        gc.freeze()  # or each collection walks through every module that was imported
    lines.sort(key=lambda line: line.split('"')[1])
    TABLE.write_text(header + "".join(f"{line}\n" for line in lines))


main()
