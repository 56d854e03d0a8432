"""What the interfaces answer. With `--json`, the command line prints these in camelCase."""

from typing import TYPE_CHECKING, Any, Literal, Self

from msgspec.structs import astuple

from .common.text import visible
from .common.types import Strict
from .common.values import JsonObject
from .core.approvals import Approvals
from .core.ledger import LedgerCommit
from .core.requests import Loss
from .core.state import ActivePolicyState, Permissions, ReceiptState, ServedPolicyState, Trust
from .core.terms import Term
from .errors import Refused
from .receipts.criteria.model import Criteria
from .receipts.criteria.receipt import CriteriaReceipt
from .receipts.criteria.report import CriteriaReport
from .receipts.criteria.waiver import Waiver
from .receipts.ruflo.model import Receipt, Statistics
from .storage.pointer import PointerStatus
from .suggestions import Command

if TYPE_CHECKING:
    EitherReceipt = Receipt | CriteriaReceipt
else:
    EitherReceipt = Any  # msgspec can give no JSON Schema for a union of structs without a tag.


class Refusable(Strict, frozen=True):
    """A result that is false in an `if` when it is a refusal."""

    def raise_if_refused(self) -> Self:
        """Raise Refused if this is a refusal, and otherwise return it."""
        if not self:
            raise Refused(self)
        return self


class Outcome(Refusable, frozen=True, kw_only=True):
    """The answer to a request that can be refused. It is true if the request succeeded.

    `code` is stable, and `reason` is for people. A refusal lists every term that failed.
    """

    success: bool
    code: str
    reason: str
    idempotent: bool = False  # True if it had been done already.
    failures: tuple[Term, ...] = ()

    def __bool__(self) -> bool:
        return self.success


class PromotionResult(Outcome, frozen=True, kw_only=True):
    """The answer to a promotion, or to its dry run.

    `materialized` is False when the commit stands but the pointer could not be switched.
    """

    transaction_id: str | None = None
    receipt_id: str | None = None
    champion_ref: str | None = None
    ledger_head: str | None = None
    serving_epoch: int | None = None
    materialized: bool | None = None
    dry_run: bool = False


class ApprovalResult(Outcome, frozen=True, kw_only=True):
    """The answer to an approval. `approvals` is how the receipt stands after it."""

    approver: str
    approvals: Approvals | None = None


class MaterializationResult(Outcome, frozen=True, kw_only=True):
    """The answer to serving an epoch. The pointer was as `found` says, and is now `served`."""

    found: PointerStatus
    served: ServedPolicyState | None
    materialized: bool | None = None
    quarantined: tuple[str, ...] = ()  # What was moved aside, and kept.


class RecoveryResult(MaterializationResult, frozen=True, kw_only=True):
    """How much of an interrupted write recovery finished or discarded, and the state after it."""

    state: ActivePolicyState
    finished_bytes: int
    discarded_bytes: int
    fenced: bool


class BackedPromotion(Strict, frozen=True):
    """A promotion whose receipt a key had signed or approved."""

    serving_epoch: int
    receipt_id: str


class OrderResult(Outcome, frozen=True, kw_only=True):
    """The answer to an operator's order."""

    transaction_id: str | None = None
    state: ActivePolicyState | None = None
    materialized: bool | None = None  # False if the order stands, but could not be served.
    backed_promotions: tuple[BackedPromotion, ...] = ()  # By a key that was just distrusted.
    ledger_key: str | None = None  # After a rotation, with its file.
    ledger_key_file: str | None = None
    loss: Loss | None = None  # What a repair gave up.


class Registration(Strict, frozen=True):
    """A receipt that the store keeps. `idempotent` is True when it already had this copy."""

    receipt_id: str
    decision: str
    signer: str | None
    idempotent: bool
    state: ReceiptState


class ScorerCalls(Strict, frozen=True):
    """How many of an evaluation's scores came from new calls, and how many from earlier runs."""

    made: int
    reused: int
    retries: int


class Caution(Strict, frozen=True):
    """What a person should know of a policy's past or its scores. It refuses nothing."""

    code: str  # Such as `rolled_back`, or `merged_rows` from an evaluation.
    reason: str

    @property
    def line(self) -> str:
        """Return it as the command line prints it."""
        return f"Caution ({self.code}): {self.reason}"


class EvaluationReceipt(Refusable, frozen=True):
    """A registered receipt, which is true if it could be promoted at this moment.

    `success` says only that the receipt was made.
    """

    success: bool
    receipt_id: str
    decision: str
    promotable: bool
    code: str
    reason: str
    failures: tuple[Term, ...]
    receipt: EitherReceipt
    scorer_calls: ScorerCalls | None = None  # None when scores were given.
    report: CriteriaReport | None = None  # None in a store without criteria.
    cautions: tuple[Caution, ...] = ()

    def __bool__(self) -> bool:
        return self.promotable

    def __repr__(self) -> str:
        """Give the table of verdicts that `evaluate` prints, and what stops a promotion."""
        from .evidence.verdicts import verdict_lines

        stops = (f"Not promotable ({term.code}): {term.reason}" for term in self.failures)
        notes = *(caution.line for caution in self.cautions), *stops
        return "\n".join(map(visible, [*verdict_lines(self.receipt, self.report), *notes]))


class CriteriaWithEnvelope(Criteria, frozen=True, kw_only=True):
    """A store's criteria with their envelope, so that giving them back does not drop it."""

    envelope: JsonObject

    @property
    def gate_version(self) -> str:
        """The ID of the criteria alone. The envelope has its own."""
        return Criteria(*astuple(self)[:-1]).gate_version


class ServedPolicy(Strict, frozen=True):
    """The policy that an application should run now."""

    params: JsonObject  # The policy itself.
    champion_ref: str  # Its ID.
    serving_epoch: int  # Rises with each promotion and rollback.
    materialized_at: int  # When it began to be served.
    materialization_hash: str
    lineage_id: str  # The store's ID.


class EvidenceBudget(Strict, frozen=True):
    """How many tests are spent, and what the next one must reach."""

    period: int
    tests_spent: int
    next_threshold: float  # This and the next are for ruflo's rule.
    next_minimum_wins: int
    next_p_value: float | None = None  # What a goal must reach, in a store with criteria.


class DriftFinding(Strict, frozen=True):
    """A check found that an epoch's champion now does worse than the one before it."""

    serving_epoch: int
    previous_epoch: int | None  # The one to go back to. None after a rollback.
    served_score: float
    predecessor_score: float
    found_at: int

    @property
    def sentence(self) -> str:
        """Return the finding in words."""
        return (
            f"The champion of epoch {self.serving_epoch} failed a drift check, scoring "
            f"{self.served_score:.3f} where its predecessor scored {self.predecessor_score:.3f}."
        )

    @property
    def advice(self) -> str:
        """Say how to go back, unless that would undo a rollback."""
        if self.previous_epoch is None:
            return "Its predecessor was rolled back, or is not known, so evaluate a new candidate."
        order = Command(
            "rollback --to-epoch {} --expect-epoch {} --reason drift --confirm",
            self.previous_epoch,
            self.serving_epoch,
        )
        return f"To go back, run `{order}`."


class Check(Strict, frozen=True):
    """One of `doctor`'s checks. `remedy` is None when it holds."""

    name: str
    holds: bool
    finding: str
    remedy: str | None


class Diagnosis(Strict, frozen=True):
    """All of `doctor`'s checks. It is true if every one holds."""

    success: bool
    checks: tuple[Check, ...]

    def __bool__(self) -> bool:
        return self.success


class AdoptionResult(Outcome, frozen=True, kw_only=True):
    """What adopting a ruflo project, or undoing that, changed or would change."""

    changes: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    dry_run: bool = False


class RemoteStatus(Strict, frozen=True):
    """Where a store commits, when this copy was last up to date, and why not now, if it is not."""

    url: str
    generation: int
    fetched_at: int | None
    problem: str | None


class Status(Strict, frozen=True):
    """What a store has committed, served and pending. `next_command` is None if nothing is off."""

    state: ActivePolicyState
    served: ServedPolicyState | None
    params: JsonObject | None  # The champion's policy.
    pointer: PointerStatus | Literal["unknown"]  # "unknown" for a bare journal.
    fenced: bool  # False if ruflo's own store could still promote.
    unacknowledged_bytes: int
    pending_receipts: int
    promotable_receipts: tuple[str, ...]  # Among the last 100.
    evidence: EvidenceBudget
    transaction_count: int
    commit_count: int
    next_command: str | None
    criteria: Criteria | None = None
    approvals: tuple[Approvals, ...] = ()  # Of the recent receipts that meet every other term.
    drift: DriftFinding | None = None  # On the epoch that is served now.
    remote: RemoteStatus | None = None


class PolicySummary(Strict, frozen=True):
    """One of a project's policies. A store that cannot be read has only `code` and `reason`."""

    name: str | None  # None for the unnamed policy.
    state: ActivePolicyState | None = None
    pointer: PointerStatus | None = None
    pending_receipts: int | None = None
    code: str | None = None
    reason: str | None = None


class ReceiptSummary(Strict, frozen=True, omit_defaults=True):
    """One line of the list of receipts."""

    receipt_id: str
    candidate_id: str
    baseline_ref: str
    decision: str
    signed: bool
    issued_at: str
    state: ReceiptState
    anchor_ref: str | None = None
    label: str | None = None
    meta: dict[str, str] = {}
    waiver: Waiver | None = None


class Keys(Strict, frozen=True):
    """The ledger's key, where it is looked for, and whose word counts."""

    ledger_key: str
    ledger_public_key_pem: str
    ledger_key_file: str | None  # None if it is given as text or through a pipe.
    trust: Trust
    ledger_key_problem: str | None = None  # Why this process could not sign with it.
    approvers: tuple[str, ...] = ()
    permissions: Permissions = Permissions()
    signer_key_file: str | None = None  # What this user's evaluations sign with by default.
    labels: dict[str, str] = {}  # By key.


class EpochView(Strict, frozen=True):
    """How an epoch began, and what it committed. `actor` and the times are the writer's word.

    `origin_epoch` brought its policy in, under `criteria`. That is itself, unless it went back.
    """

    serving_epoch: int
    kind: str
    at: int
    actor: str | None
    reason: str | None
    transaction_number: int
    champion_ref: str | None
    commit: LedgerCommit | None
    params: JsonObject | None
    until: int | None = None  # When the next epoch began.
    origin_epoch: int | None = None
    criteria: Criteria | None = None


class ReceiptView(Strict, frozen=True):
    """A receipt, what has become of it, and each term of its eligibility."""

    state: ReceiptState
    signers: tuple[str, ...]
    decision: str
    statistics: Statistics | None  # Under ruflo's rule. Under criteria there is `report`.
    params: JsonObject
    terms: tuple[Term, ...]
    receipt: JsonObject
    report: CriteriaReport | None = None
    approvals: Approvals | None = None  # None if it needs none and has none.


class Explanation(Strict, frozen=True):
    """An epoch and its receipt. A pending receipt has no epoch, and a rollback no receipt."""

    epoch: EpochView | None
    receipt: ReceiptView | None
    cautions: tuple[Caution, ...] = ()


class Replay(Strict, frozen=True):
    """Everything that was known after a prefix of the journal."""

    state: ActivePolicyState
    params: JsonObject | None
    at: int
    transaction_count: int
    chain: str
    ledger_key: str
    trust: Trust
    tests_spent: int
    receipt_states: list[ReceiptState]
