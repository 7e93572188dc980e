"""Writes a type's rows as C initializers. io/models/table.h says what they mean."""

from collections import defaultdict
from decimal import Decimal

from naming import Spellings, pattern_for
from survey import Conditions, Row, Rule, Source, Survey

HEADER = "/* Written by scripts/norm_table from transformers {}. table.h explains it. */\n"


def _word(value: str | float) -> str:
    """A number has no decimal point, which C would read as the program's locale has it."""
    if isinstance(value, str) or "." not in str(value):
        return str(value)
    _, digits, exponent = Decimal(str(value)).as_tuple()
    return f"{''.join(map(str, digits))}e{exponent}"


def _source(source: Source) -> str:
    return " ".join(map(_word, source))


def _line(model_type: str, weights: list[Spellings], when: Conditions, rule: Rule) -> str:
    norm = rule.norm
    texts = {
        "convention": norm.convention,
        "eps": _source(rule.eps),
        "groups": "" if rule.groups == (1,) else _source(rule.groups),
        "f32_in": norm.f32_in,
        "unknown": norm.unknown,
        "problem": norm.problem,
        "section": rule.section,
        "usual_type": rule.usual_type,
        "when": " ".join(f"{path}={','.join(kinds)}" for path, kinds in when),
    }
    fields = [f'.{name} = "{text}"' for name, text in texts.items() if text]
    if norm.gating:
        words = "required" if norm.needs_gate else "optional", *norm.gating
        fields.append(f"GATE({', '.join(words).upper()})")
    return f'{{"{model_type}", {", ".join(fields)}, .names = "{pattern_for(weights)}"}},'


def _unambiguous(rows: list[Row]) -> list[Row]:
    """Drops a name that may be either of two norms with different rules."""
    rules = defaultdict(set)
    for spellings, when, rule in rows:
        rules[spellings].add((when, rule))
    meanings = defaultdict(set)
    for spellings, each in rules.items():
        for name in spellings:
            meanings[name].add(frozenset(each))
    sure = {name for name, each in meanings.items() if len(each) == 1}
    return [(spellings & sure, when, rule) for spellings, when, rule in rows if spellings & sure]


def lines_for(model_type: str) -> list[str]:
    try:
        survey = Survey(model_type)
    except Exception as error:  # noqa: BLE001
        return [f'/* "{model_type}" cannot be built: {type(error).__name__} */']
    alike = defaultdict(list)
    for spellings, when, rule in _unambiguous(survey.rows()):
        alike[when, rule].append(spellings)
    # The first row that applies counts, so those for a part of any type come last.
    lines = [
        (rule.section, "?" in rule.eps, _line(model_type, weights, when, rule))
        for (when, rule), weights in alike.items()
    ]
    return [line for *_, line in sorted(lines)]
