"""The rules that decide requests. A transaction is judged, for ever, by the version it names."""

from collections.abc import Callable
from typing import NamedTuple

from ..history import JournalHistory
from ..requests import Request
from ..terms import Term
from .case import Case, Decision, Moment
from .v1 import eligibility as eligibility_1
from .v1 import transitions as transitions_1


class Rules(NamedTuple):
    """One version: `decide` turns a request into steps, and `judge` lists a receipt's terms."""

    decide: Callable[[JournalHistory, Request, Moment], Decision]
    judge: Callable[[Case], list[Term]]


RULES = {1: Rules(transitions_1.decide, eligibility_1.judge)}
