"""What a survey finds, before it is written as C. io/models/table/table.h explains the fields."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from configs import ABSENT, Keys, value_at
from measuring import Norm

# Where a number comes from: the paths of keys, of which the first that is set counts, and then the
# default. An example is ("mamba_n_groups", "n_groups", 8).
Sources = tuple[str | float, ...]

# The default that means "that of the submodel's own type".
SUBMODEL_DEFAULT = "?"

# The sources of the groups of a norm that never has any.
ONE_GROUP: Sources = (1,)

# The names under which a checkpoint may hold one weight.
Spellings = frozenset[str]


class Condition(NamedTuple):
    path: str
    kinds: tuple[str, ...]  # of the values that it allows, as configs.kind_of names them


Conditions = tuple[Condition, ...]


@dataclass(frozen=True)
class Rule:
    """Says what a norm computes as a function of the config."""

    norm: Norm  # Its eps and groups are left at their defaults, since the sources give those.
    eps: Sources = ()
    groups: Sources = ()

    # A rule for a submodel has only these two. It defers to the type that the section names.
    section: str = ""
    usual_type: str = ""

    def predicts(self, keys: Keys, measured: Norm) -> bool:
        if not self.norm.convention:
            return self.norm == measured
        eps, groups = _evaluate(self.eps, keys), _evaluate(self.groups, keys)
        return replace(self.norm, eps=eps, groups=groups) == measured


class Row(NamedTuple):
    spellings: Spellings
    when: Conditions
    rule: Rule


def _evaluate(sources: Sources, keys: Keys) -> Any:
    for source in sources:
        value = value_at(keys, source) if isinstance(source, str) else source
        if value is not ABSENT:
            return value
    return None


def undecided_rule(norms: list[Norm], question: str) -> Rule:
    """The rule for a norm about which the experiments left a question open.

    The user is asked for options only if none of the measured norms has a gate, groups or a mean.
    """
    reason = f"the table cannot tell {question}"
    is_plain = not any(norm.problem or norm.gate or norm.groups > 1 for norm in norms)
    return Rule(Norm(unknown=reason) if is_plain else Norm(problem=reason))
