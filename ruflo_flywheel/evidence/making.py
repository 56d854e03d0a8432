"""Scores in, receipt out. This module is given a state to read, and no way to change one."""

from collections.abc import Callable

from .. import limits
from ..common.canonical import canonical
from ..common.ed25519 import SigningKey
from ..evaluation.given import Evaluation, check_options
from ..evaluation.scorers.options import check_scorer_options
from ..evaluation.waivers import waiver_of
from ..inputs.key_sources import signing_key_or_default
from ..inputs.tokens import require_no_token
from ..receipts.exact_policy import check_policy
from .kinds import kind_for


def evaluate(
    evaluation: Evaluation, own_key: Callable[[], SigningKey | None] = lambda: None
) -> bytes:
    """Score a candidate against the champion, and return the receipt's canonical bytes.

    `own_key` signs if neither the caller nor the environment gives a key.
    """
    given, state = evaluation.given, evaluation.state
    check_options(given)
    check_scorer_options(given)
    waiver_of(given, state.criteria)
    require_no_token(check_policy(given.candidate, "The candidate"), "The candidate")
    key = (signing_key_or_default(given.private_key) or own_key()) if given.sign else None
    data = canonical(kind_for(state.criteria).make(evaluation, key))
    held = "The new receipt, with the candidate and each task's ID, labels and scores,"
    limits.enforce(len(data), limits.INPUT_BYTES, "bytes", held)
    return data
