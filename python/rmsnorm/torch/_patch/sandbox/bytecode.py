"""The little that `_reads` needs to know of Python's bytecode, from 3.10 on."""

import dis
from collections import defaultdict
from collections.abc import Iterator
from itertools import takewhile
from types import CodeType

Instructions = list[dis.Instruction]


def attributes_taken(instructions: Instructions) -> list[str]:
    """The attributes that the first instructions take, one of another, as in `.b.c`."""
    loads = takewhile(lambda each: each.opname in ("LOAD_ATTR", "LOAD_METHOD"), instructions)
    return [each.argval for each in loads]


def is_subscript(instruction: dis.Instruction) -> bool:
    return instruction.opname == "BINARY_SUBSCR" or instruction.argrepr == "[]"


def by_line(code: CodeType) -> dict[int | None, list[Instructions]]:
    """Each instruction of each line, followed by all later ones."""
    line_at = {at: line for start, end, line in code.co_lines() for at in range(start, end, 2)}
    instructions = [each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG"]
    lines = defaultdict(list)
    for index, each in enumerate(instructions):
        lines[line_at.get(each.offset)].append(instructions[index:])
    return lines


def with_nested(code: CodeType) -> Iterator[CodeType]:
    """The code, and that of its lambdas, comprehensions and inner functions."""
    yield code
    for each in code.co_consts:
        if isinstance(each, CodeType):
            yield from with_nested(each)
