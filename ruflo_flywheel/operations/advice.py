"""The way out of each refusal. The rules say what failed, and this adds what to type."""

import shlex

from msgspec.structs import replace

from ..core.terms import Term

_ORDER = "--reason TEXT --confirm"

# By code. `{actual}` stands for the term's actual value, quoted for a shell.
_ADVICE = {
    "stale_policy_schema": "`ruflo-flywheel reconfigure --policy-schema` changes the store's.",
    "stale_safety_envelope": "`ruflo-flywheel reconfigure --safety-envelope` changes the store's.",
    "unsigned": "Evaluate again with --private-key.",
    "untrusted_signer": "If it should be, promote with --public-key FILE, or run "
    f"`ruflo-flywheel keys trust FILE {_ORDER}`.",
    "substitution_not_allowed": "To allow that, run "
    f"`ruflo-flywheel reconfigure --allow-substitution {{actual}} {_ORDER}`.",
    "attestor_not_allowed": "To allow them, run "
    f"`ruflo-flywheel reconfigure --allow-attestor {{actual}} {_ORDER}`.",
    "aggregate_only": "Evaluate again, or promote with --allow-aggregate-evidence, which leaves "
    "out the sequential test.",
    "receipt_not_found": "`ruflo-flywheel receipts` lists those that are, and "
    "`ruflo-flywheel register FILE` adds one.",
    "receipt_consumed": "`ruflo-flywheel rollback --to-epoch N` serves an earlier champion again.",
    "epoch_not_found": "`ruflo-flywheel history` lists the epochs.",
    "retired_key": "Name a file that does not exist yet.",
}


def with_advice(term: Term) -> Term:
    """Return the term with the way out, if there is one to add, at the end of its reason."""
    advice = _ADVICE.get(term.code or "")
    if advice is None:
        return term
    if "{actual}" in advice and term.actual is None:
        advice = "Evaluate the candidate again."
    advice = advice.replace("{actual}", shlex.quote(term.actual or ""))
    return replace(term, reason=f"{term.reason} {advice}")
