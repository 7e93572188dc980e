"""Writes the rows of a type as lines of C. io/models/table/table.h says what they mean."""

from collections import defaultdict
from decimal import Decimal
from pathlib import Path

import transformers
from experiments import Experiments
from patterns import pattern_for
from rules import ONE_GROUP, SUBMODEL_DEFAULT, Conditions, Row, Rule, Sources, Spellings
from survey import survey

TABLE_PATH = Path(__file__).resolve().parents[2] / "io/models/table/table.inc"
TABLE_HEADER = (
    f"/* Written by scripts/norm_table from transformers {transformers.__version__}. "
    "table.h explains it. */\n"
)


def type_of_line(line: str) -> str:
    """The type is the first quoted string, in a row and in a comment alike."""
    return line.split('"')[1]


def _format_source(source: str | float) -> str:
    """Writes 0.5 as 5e-1, since C would read a decimal point as the program's locale has it."""
    if isinstance(source, str) or "." not in str(source):
        return str(source)
    _, digits, exponent = Decimal(str(source)).as_tuple()
    return f"{''.join(map(str, digits))}e{exponent}"


def _format_sources(sources: Sources) -> str:
    return " ".join(map(_format_source, sources))


def _format_row(model_type: str, weights: list[Spellings], when: Conditions, rule: Rule) -> str:
    norm = rule.norm
    strings = {
        "convention": norm.convention,
        "eps": _format_sources(rule.eps),
        "groups": "" if rule.groups == ONE_GROUP else _format_sources(rule.groups),
        "f32_in": norm.f32_in,
        "unknown": norm.unknown,
        "problem": norm.problem,
        "section": rule.section,
        "usual_type": rule.usual_type,
        "when": " ".join(f"{condition.path}={','.join(condition.kinds)}" for condition in when),
    }
    fields = [f'.{name} = "{text}"' for name, text in strings.items() if text]
    if norm.gate:
        need = "required" if norm.gate.is_required else "optional"
        fields.append(f"GATE({need}, {norm.gate.order}, {norm.gate.activation})".upper())
    return f'{{"{model_type}", {", ".join(fields)}, .names = "{pattern_for(weights)}"}},'


def _without_ambiguous_names(rows: list[Row]) -> list[Row]:
    """Drops each name that may stand for either of two weights whose rules differ."""
    rules_by_weight = defaultdict(set)
    for row in rows:
        rules_by_weight[row.spellings].add((row.when, row.rule))
    meanings_by_name = defaultdict(set)
    for spellings, rules in rules_by_weight.items():
        for name in spellings:
            meanings_by_name[name].add(frozenset(rules))
    clear_names = {name for name, meanings in meanings_by_name.items() if len(meanings) == 1}
    narrowed = [row._replace(spellings=row.spellings & clear_names) for row in rows]
    return [row for row in narrowed if row.spellings]


def lines_for(model_type: str) -> list[str]:
    """Surveys a type. If it cannot be built, its one line is a comment that says so."""
    try:
        experiments = Experiments(model_type)
    except Exception as error:  # noqa: BLE001
        return [f'/* "{model_type}" cannot be built: {type(error).__name__} */']

    # Weights that have the same conditions and the same rule share a line.
    weights_by_behavior = defaultdict(list)
    for row in _without_ambiguous_names(survey(experiments)):
        weights_by_behavior[row.when, row.rule].append(row.spellings)
    rule_by_line = {
        _format_row(model_type, weights, when, rule): rule
        for (when, rule), weights in weights_by_behavior.items()
    }

    # The first row that applies counts, so the rows for a submodel of any type come last.
    def precedence(line: str) -> tuple[str, bool, str]:
        rule = rule_by_line[line]
        return rule.section, SUBMODEL_DEFAULT in rule.eps, line

    return sorted(rule_by_line, key=precedence)
