"""Writes io/models/table/table.inc from the installed transformers.

The table says what the norms of each model type compute, and which keys of the config decide that.
None of it is read from the models' source. It is found by experiment, in these steps:

    building.py     builds a model from a config, without memory for its weights
    measuring.py    measures each norm of that model, as rmsnorm.torch.patch does
    experiments.py  changes the config and measures again, to see which key gives an eps
    variants.py     proposes other values for the keys that the model reads
    survey.py       tries those, and turns the keys that matter into conditions
    submodels.py    does the same for the parts whose type the config chooses
    checkpoints.py  finds the names under which a checkpoint may hold each weight
    table.py        writes the rows, with the patterns that patterns.py makes of those names

"The table" in docs/reference/models.md says how to run this, and what it cannot find.
"""

import argparse
import gc
import logging
import sys
import warnings

import transformers
from building import MODEL_TYPES
from table import TABLE_HEADER, TABLE_PATH, lines_for, type_of_line


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("types", nargs="*", metavar="TYPE", help="rewrite only these types' rows")
    chosen = parser.parse_args().types
    if unknown := sorted(set(chosen) - set(MODEL_TYPES)):
        parser.error(f"transformers has no model of type {', '.join(unknown)}")
    warnings.simplefilter("ignore")
    transformers.logging.set_verbosity(logging.CRITICAL)

    lines: list[str] = []
    if chosen:
        text = TABLE_PATH.read_text()
        if not text.startswith(TABLE_HEADER):
            parser.error("the table is from another transformers; name no type, to rewrite it all")
        old_lines = text.removeprefix(TABLE_HEADER).splitlines()
        lines = [line for line in old_lines if type_of_line(line) not in chosen]
    for model_type in chosen or MODEL_TYPES:
        print(model_type, file=sys.stderr)
        lines += lines_for(model_type)
        gc.freeze()  # Otherwise each collection walks through every module that was imported.
    lines.sort(key=type_of_line)  # The sort is stable, so the rows of a type keep their order.
    TABLE_PATH.write_text(TABLE_HEADER + "".join(f"{line}\n" for line in lines))


main()
