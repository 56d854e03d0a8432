"""The rules that decide requests. A transaction is judged, for ever, by the version it names."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import msgspec

from ...common.values import JsonObject
from ...receipts import exact_policy
from ...receipts.ruflo import policy
from ...receipts.ruflo.model import Payload, Synopsis
from ..history import JournalHistory
from ..records import FORMAT_VERSION
from ..requests import Request
from ..state import Version
from ..steps import Step
from ..terms import Term
from .case import AnyCase, Case, CriteriaCase, Decision, Moment
from .v1 import eligibility as eligibility_1
from .v1 import transitions as transitions_1
from .v2 import criteria_terms as criteria_terms_2
from .v2 import eligibility as eligibility_2
from .v2 import transitions as transitions_2
from .v3 import criteria_terms
from .v3 import transitions as transitions_3


class Rules(NamedTuple):
    """Everything that one version decides in its own way."""

    decide: Callable[[JournalHistory, Request, Moment], Decision]
    judge: Callable[[Case], list[Term]]
    candidate_of: Callable[[Payload | Synopsis], JsonObject | None]
    is_named_by: Callable[[str | None, JsonObject], bool]
    # Steps compare as bytes, because in Python 1 equals True. To rules 1, order means nothing.
    encode: Callable[[Sequence[Step] | JsonObject | None], bytes]


_RULES_2 = Rules(
    transitions_2.decide,
    eligibility_2.judge,
    exact_policy.candidate_of,
    exact_policy.is_named_by,
    msgspec.json.Encoder().encode,
)
RULES: dict[Version, Rules] = {
    1: Rules(
        transitions_1.decide,
        eligibility_1.judge,
        policy.served_params,
        policy.names_policy,
        msgspec.json.Encoder(order="sorted").encode,
    ),
    2: _RULES_2,
    3: _RULES_2._replace(decide=transitions_3.decide),
}
NEWEST_RULES = RULES[FORMAT_VERSION]


def terms_of(case: AnyCase, version: Version = FORMAT_VERSION) -> list[Term]:
    """List the terms of a receipt of either schema, whether or not they hold."""
    if isinstance(case, CriteriaCase):
        return criteria_terms.judge(case) if version > 2 else criteria_terms_2.judge(case)
    return RULES[version].judge(case)


def falls_short(case: AnyCase) -> bool:
    """Say quickly whether evidence is sure to fail. Its terms take longer, as they say why."""
    return isinstance(case, CriteriaCase) and not criteria_terms.evidence_suffices(case)
