"""Packs the names of many weights into one pattern. io/models/table/patterns.h gives the syntax.

For example, two weights that each have two spellings become

    (|model.){layers.#.input_layernorm,norm}

Names are handled in parts, each of which keeps its dot: ("model.", "layers.", "#.", "norm").
"""

import re
from collections import defaultdict
from collections.abc import Iterable

from checkpoints import WRAPPERS
from rules import Spellings

Parts = tuple[str, ...]


def _split(name: str) -> Parts:
    return tuple(re.findall(r"[^.]+\.?", name))


def _wrapper_count(name: Parts) -> int:
    return next((i for i, part in enumerate(name) if part not in WRAPPERS), len(name))


def _in_parentheses(alternatives: Iterable[str]) -> Parts:
    return (f"({'|'.join(sorted(alternatives))})",)


def _join_spellings(names: set[Parts]) -> Parts:
    """Returns one pattern for all the spellings of a weight, with (a|b) only where they differ."""
    if names == {()}:
        return ()
    if len(last_parts := {name[-1:] for name in names}) == 1:
        return _join_spellings({name[:-1] for name in names}) + last_parts.pop()
    if len(first_parts := {name[:1] for name in names}) == 1:
        return first_parts.pop() + _join_spellings({name[1:] for name in names})

    # They differ at both ends. So split each into its wrappers and the rest, and join the wrappers
    # that are followed by the same rests.
    rests_by_wrappers: dict[Parts, set[Parts]] = defaultdict(set)
    for name in names:
        count = _wrapper_count(name)
        rests_by_wrappers[name[:count]].add(name[count:])
    wrappers_by_rests: dict[frozenset[Parts], set[Parts]] = defaultdict(set)
    for wrappers, rests in rests_by_wrappers.items():
        wrappers_by_rests[frozenset(rests)].add(wrappers)

    if len(wrappers_by_rests) > 1:
        return _in_parentheses(
            "".join(_join_spellings(wrappers) + _join_spellings(set(rests)))
            for rests, wrappers in wrappers_by_rests.items()
        )
    [(common_rests, all_wrappers)] = wrappers_by_rests.items()
    if len(all_wrappers) > 1 and common_rests != {()}:
        return _join_spellings(all_wrappers) + _join_spellings(set(common_rests))
    return _in_parentheses("".join(name) for name in names)  # Splitting has gained nothing.


def _join_weights(patterns: list[Parts]) -> str:
    """Returns the patterns of different weights as a prefix tree, with {a,b} where it branches."""
    rests_by_first_part = defaultdict(list)
    for parts in patterns:
        rests_by_first_part[parts[0] if parts else ""].append(parts[1:])
    branches = [
        first_part + _join_weights(rests) if first_part else ""
        for first_part, rests in sorted(rests_by_first_part.items())
    ]
    return branches[0] if len(branches) == 1 else "{" + ",".join(branches) + "}"


def pattern_for(weights: Iterable[Spellings]) -> str:
    return _join_weights([_join_spellings(set(map(_split, spellings))) for spellings in weights])
