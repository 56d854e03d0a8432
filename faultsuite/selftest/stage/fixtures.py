"""Keys, receipts and identifiers that are the same in every run."""

import hashlib
import itertools
from collections.abc import Callable
from functools import cache
from typing import Any

import msgspec

from ruflo_flywheel import ActivePolicyState, EvaluationInput
from ruflo_flywheel.common.canonical import canonical
from ruflo_flywheel.common.ed25519 import SigningKey
from ruflo_flywheel.core.state import Summary
from ruflo_flywheel.evaluation.given import Evaluation
from ruflo_flywheel.evaluation.under_ruflos_rule import sign_payload
from ruflo_flywheel.evidence.making import evaluate
from ruflo_flywheel.receipts.exact_policy import EVIDENCE_BEGAN
from ruflo_flywheel.receipts.ruflo.model import Receipt

START_MS = 1_800_000_000_000


@cache
def key(name: str) -> SigningKey:
    """Derive the key of this name."""
    return SigningKey.from_seed(hashlib.sha256(f"not a secret: {name}".encode()).digest())


def policy(number: int) -> dict[str, Any]:
    """Return the policy with this number."""
    return {"weight": number + 0.5}


def counting_ids(stream: int = 0) -> Callable[[int], str]:
    """Return a maker of IDs that count upwards. Two streams share no ID."""
    counter = itertools.count()

    def new_id(now_ms: int) -> str:
        time = f"{now_ms:012x}"
        return f"{time[:8]}-{time[8:]}-7000-8{stream:03x}-{next(counter):012x}"

    return new_id


def scores(wins: int, losses: int = 0) -> list[tuple[str, float, float]]:
    """Make paired scores. Losses are slight, so they weigh only on the sequential test."""
    return [(f"t{n}", 1, 2 if n < wins else 0.99) for n in range(wins + losses)]


def make_receipt(
    state: ActivePolicyState,
    number: int = 1,
    *,
    wins: int = 24,
    losses: int = 0,
    signer: str | None = "signer",
    now_ms: int = START_MS,
    edit: dict[str, Any] | None = None,
    **options: Any,
) -> bytes:
    """Make a receipt for `policy(number)`. `edit` changes its payload before it is signed."""
    options = {"candidate": policy(number), "scores": scores(wins, losses), **options}
    options.setdefault("iterations", 100)
    summary = Summary(state, "", "", 0)
    data = evaluate(Evaluation(EvaluationInput(**options), summary, lambda: now_ms, counting_ids()))
    payload = msgspec.json.decode(data, type=Receipt).payload
    # The state does not say which reset came last, so the clock places these, as it does ruflo's.
    del payload.evidence.verification[EVIDENCE_BEGAN]
    payload = msgspec.structs.replace(payload, **(edit or {}))
    return canonical(sign_payload(payload, key(signer) if signer else None))
