"""The way out of each refusal. The rules say what failed, and this adds what to type."""

import re
import shlex

from msgspec.structs import replace

from ..core.terms import Term

_ORDER = "--reason TEXT --confirm"

# By code. `{actual}` stands for the term's actual value, quoted for a shell.
_ADVICE = {
    "stale_policy_schema": "`ruflo-flywheel reconfigure --policy-schema` changes the store's.",
    "stale_safety_envelope": "`ruflo-flywheel reconfigure --safety-envelope`, or `--criteria` in a "
    "store that has them, changes the store's.",
    "unsigned": "Evaluate again with --private-key.",
    "untrusted_signer": "If it should be, promote with --public-key FILE, or run "
    f"`ruflo-flywheel keys trust FILE {_ORDER}`.",
    "one_call_trust_forbidden": "Promote without it. An operator can trust it for good, with "
    "`ruflo-flywheel keys trust` or `ruflo-flywheel reconfigure`.",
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
    "approvals_missing": "An approver adds one with "
    "`ruflo-flywheel approve ID --private-key FILE`.",
    "untrusted_approver": "If it should be, run "
    f"`ruflo-flywheel keys trust {{actual}} --role approver {_ORDER}`.",
    "no_criteria": "`ruflo-flywheel reconfigure --criteria FILE` sets them, with `approvals = N`.",
    "retired_key": "Name a file that does not exist yet.",
}
_TRY_CRITERIA = (
    "This store has ruflo's rule, which counts wins and asks for a 2% lift. Criteria judge the "
    "mean gain instead: see `ruflo-flywheel init --goal METRIC`, or "
    "`ruflo-flywheel reconfigure --criteria FILE`."
)


def with_advice(term: Term) -> Term:
    """Return the term with the way out, if there is one to add, at the end of its reason."""
    advice = _ADVICE.get(term.code or "")
    if _criteria_could_help(term):
        advice = _TRY_CRITERIA
    if advice is None:
        return term
    if "{actual}" in advice and term.actual is None:
        advice = "Evaluate the candidate again."
    advice = advice.replace("{actual}", shlex.quote(term.actual or ""))
    return replace(term, reason=f"{term.reason} {advice}")


def _criteria_could_help(term: Term) -> bool:
    """Say whether ruflo's rule refused a candidate that is ahead, for its lift or its wins."""
    if term.code == "decision_rejected":
        return re.search(r"the lift is 0\.[0-9]+, below [0-9.]+\. ", term.reason or "") is not None
    counts = re.match(r"([0-9]+) wins and ([0-9]+) losses", term.actual or "")
    return term.code == "insufficient_evidence" and bool(counts and int(counts[1]) > int(counts[2]))
