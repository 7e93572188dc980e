"""The little that the tracer needs to know of Python's bytecode, from version 3.10 on."""

import dis
from collections import defaultdict
from collections.abc import Iterator
from itertools import takewhile
from types import CodeType

Instructions = list[dis.Instruction]

_BYTES_PER_INSTRUCTION = 2


def nested_code(code: CodeType) -> Iterator[CodeType]:
    """The code itself, and that of its lambdas, comprehensions and inner functions."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_code(constant)


def instructions_by_line(code: CodeType) -> dict[int | None, list[Instructions]]:
    """For each line, one list for each of its instructions: that instruction and all later ones."""
    line_at_offset = {
        offset: line
        for start, end, line in code.co_lines()
        for offset in range(start, end, _BYTES_PER_INSTRUCTION)
    }
    instructions = [each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG"]
    by_line = defaultdict(list)
    for index, instruction in enumerate(instructions):
        by_line[line_at_offset.get(instruction.offset)].append(instructions[index:])
    return by_line


def attribute_chain(instructions: Instructions) -> list[str]:
    """The attributes that the first instructions load, each from the one before, as in `.b.c`."""
    loads = takewhile(lambda each: each.opname in ("LOAD_ATTR", "LOAD_METHOD"), instructions)
    return [load.argval for load in loads]


def is_subscript(instruction: dis.Instruction) -> bool:
    """Whether it computes `a[b]`. From Python 3.14 on, that is one of the binary operations."""
    return instruction.opname == "BINARY_SUBSCR" or instruction.argrepr == "[]"
