"""The four interfaces of ADR-322A: evaluate, promote, materialize and recover."""

import os
from collections import deque
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

from msgspec import Raw
from msgspec.structs import asdict, replace

from .common.keys import SigningKey
from .core import requests as r
from .core.eligibility import Term, failed
from .core.history import Past
from .core.ledger import LedgerCommit, head_after
from .core.records import Malformed
from .core.steps import RecordCommit
from .core.transitions import Decision, decide, not_registered
from .errors import BadInput, StoreDamaged
from .inputs.arguments import listed
from .inputs.keys import KeySource, read_public_keys
from .operations.controls import Controls
from .operations.explain import best_copy
from .operations.founding import Founding
from .operations.handle import (
    UNCONFIRMED,
    actor_name,
    checked,
    is_whole_id,
    refusal,
    resolve_receipt_id,
    serve,
)
from .operations.queries import Queries
from .receipts.verify import Verified, admit_receipt
from .results import (
    EvaluationReceipt,
    MaterializationResult,
    PromotionResult,
    RecoveryResult,
    Registration,
)
from .ruflo.fence import raise_fence
from .ruflo.launch import ROLLOUT_FLAG
from .storage.session import Session

if TYPE_CHECKING:
    from .evaluation.evaluate import EvaluationInput

_DISABLED = failed(
    ROLLOUT_FLAG,
    "promotion_disabled",
    f"{ROLLOUT_FLAG}=0 turns promotion off. Unset it to promote.",
    "not 0",
    "0",
)
_REMEMBERED_RECEIPTS = 4
_REHEARSAL_ID = "00000000-0000-7000-8000-000000000000"


class Flywheel(Founding, Queries, Controls):
    """One project's promotion authority. Any number of threads and processes may share it."""

    def evaluate_flywheel_candidate(self, input: "EvaluationInput") -> EvaluationReceipt:
        """Score a candidate against the champion and register the receipt. Promotes nothing."""
        from .evaluation.evaluate import evaluate

        state = self._store.read(lambda found: found.state.summary())
        data = evaluate(input, state, self._host.clock, self._host.new_id)
        verified = admit_receipt(data, "The new receipt")
        receipt_id = self._register(verified).receipt_id
        outlook = self.promote_flywheel_candidate(receipt_id, dry_run=True)
        return EvaluationReceipt(
            success=True,
            receipt_id=receipt_id,
            decision=verified.receipt.payload.decision,
            promotable=outlook.success,
            code=outlook.code,
            reason=outlook.reason,
            failures=outlook.failures,
            receipt=verified.receipt,
        )

    def register_receipt(self, data: bytes | str, source: str = "The receipt") -> Registration:
        """Verify a receipt made elsewhere, and keep it. `source` names it in an error."""
        return self.register_receipts({source: data})[0]

    def register_receipts(self, receipts: Mapping[str, bytes | str]) -> list[Registration]:
        """Register several, by name. If one does not verify, none is kept."""
        self._require_store()
        verified = [
            admit_receipt(data.encode(errors="surrogatepass") if isinstance(data, str) else data, n)
            for n, data in receipts.items()
        ]
        return [self._register(receipt) for receipt in verified]

    def promote_flywheel_candidate(
        self,
        receipt_id: str,
        confirmation: bool = False,
        *,
        dry_run: bool = False,
        public_keys: Iterable[KeySource] = (),
        allow_substitutions: Iterable[str] = (),
        allow_attestors: Iterable[str] = (),
        allow_aggregate_evidence: bool = False,
        actor: str | None = None,
    ) -> PromotionResult:
        """Make a receipt's candidate the champion, and serve it. Repeating this is safe.

        A dry run needs no confirmation and writes nothing. The keys and allowances hold for this
        call only, and the journal records them.
        """
        allowances = checked(
            r.Allowances(
                read_public_keys(public_keys),
                listed(allow_substitutions, "substitutions"),
                listed(allow_attestors, "attestors"),
                allow_aggregate_evidence,
            )
        )
        self._require_store()
        if os.environ.get(ROLLOUT_FLAG) == "0":
            return refusal(PromotionResult, [_DISABLED], dry_run=dry_run)
        if not dry_run and confirmation is not True:
            return refusal(PromotionResult, [UNCONFIRMED])

        def attempt(past: Past) -> r.Promote | Term:
            return self._attempt(past, receipt_id, allowances, actor_name(actor))

        if dry_run:
            return self._store.read(lambda found: self._rehearse(found.past, attempt(found.past)))
        if not any(receipt_id == known for known, *_ in tuple(self._verified)):
            with suppress(StoreDamaged):  # Verify before the lock. Under it, damage is met again.
                self._store.read(lambda found: attempt(found.past))
        return self._store.write(lambda session: self._promote(session, attempt(session.past)))

    def materialize_serving_epoch(self, serving_epoch: int | None = None) -> MaterializationResult:
        """Switch the pointer to the committed epoch. Any other epoch is refused."""

        def job(session: Session) -> MaterializationResult:
            committed = session.state.active.serving_epoch
            if serving_epoch not in (None, committed):
                reason = (
                    f"Only the committed epoch, {committed}, can be served. To bring back an "
                    "earlier champion, run `ruflo-flywheel rollback`."
                )
                term = failed(
                    "servingEpoch", "epoch_not_current", reason, str(committed), str(serving_epoch)
                )
                serve(session, promised=False)
                found = session.found.pointer_status
                return refusal(MaterializationResult, [term], found=found, served=session.served)
            return _materialize(session)

        return self._store.write(job)

    def recover_promotion_state(self) -> RecoveryResult:
        """Check the whole journal, settle what a dead writer left, and serve. Needs no key."""

        def job(session: Session) -> RecoveryResult:
            found = session.found
            finished_bytes = found.state.length - found.witnessed_length
            discarded_bytes = found.journal_size - found.state.length
            result = asdict(_materialize(session))
            result["idempotent"] &= not (finished_bytes or discarded_bytes)
            return RecoveryResult(
                **result,
                state=session.state.active,
                finished_bytes=finished_bytes,
                discarded_bytes=discarded_bytes,
                fenced=raise_fence(self._host, self._layout),
            )

        return self._store.write(job, whole=True)

    @cached_property
    def _verified(self) -> deque[tuple[str, str | None, bytes]]:
        """The last receipts verified here, so that register and promote share one bootstrap."""
        return deque(maxlen=_REMEMBERED_RECEIPTS)

    def _register(self, verified: Verified) -> Registration:
        payload = verified.receipt.payload
        request = r.Register(payload.receipt_id, verified.signer, Raw(verified.data))
        self._verified.append((payload.receipt_id, verified.signer, verified.data))

        def job(session: Session) -> Registration:
            added = session.transact(request, _no_key).steps
            state = session.state.receipt_state(payload.receipt_id)
            return Registration(
                state.receipt_id, payload.decision, verified.signer, not added, state
            )

        return self._store.write(job)

    def _attempt(
        self, past: Past, given_id: str, allowances: r.Allowances, actor: str
    ) -> r.Promote | Term:
        """Choose a copy of the receipt and verify it: no head signs a registration yet."""
        receipt_id = resolve_receipt_id(past.state, given_id)
        entry = past.state.entry(receipt_id) if is_whole_id(receipt_id) else None
        copy = best_copy(past, receipt_id, allowances) if entry else None
        if entry is None or copy is None:
            return not_registered(receipt_id)
        data = bytes(copy.receipt)
        stored = (receipt_id, copy.signer, data)
        if (
            entry.status != "consumed"
            and not entry.historic
            and stored not in tuple(self._verified)
        ):
            offset = past.state.copies.get((entry.ordinal, 0)) or 0
            try:
                verified = admit_receipt(data, receipt_id)
            except BadInput as error:
                raise Malformed(
                    f"a stored receipt does not verify ({error.code})", offset
                ) from None
            if (verified.receipt.payload.receipt_id, verified.signer, verified.data) != stored:
                raise Malformed("a stored receipt is not the one that its record names", offset)
            self._verified.append(stored)
        return r.Promote(receipt_id, copy.signer, allowances, actor)

    def _rehearse(self, past: Past, attempt: r.Promote | Term) -> PromotionResult:
        if isinstance(attempt, Term):
            return refusal(PromotionResult, [attempt], dry_run=True)
        now_ms, receipt_id = self._host.clock(), attempt.receipt_id
        decision = decide(past, attempt, now_ms, _REHEARSAL_ID)
        if decision.failures:
            return refusal(PromotionResult, decision.failures, receipt_id=receipt_id, dry_run=True)
        commit = _commit_of(past, decision, receipt_id)
        if not decision.steps:
            return replace(_promoted(past, commit, repeated=True), dry_run=True)
        return PromotionResult(
            success=True,
            code="eligible",
            reason=f"The receipt can be promoted, as epoch {commit.serving_epoch}.",
            receipt_id=receipt_id,
            champion_ref=commit.candidate_id,
            serving_epoch=commit.serving_epoch,
            dry_run=True,
        )

    def _promote(self, session: Session, attempt: r.Promote | Term) -> PromotionResult:
        if isinstance(attempt, Term):
            serve(session, promised=False)
            return refusal(PromotionResult, [attempt])
        decision = session.transact(attempt, self._keyring.find)
        if decision.failures:
            serve(session, promised=False)
            return refusal(PromotionResult, decision.failures, receipt_id=attempt.receipt_id)
        commit = _commit_of(session.past, decision, attempt.receipt_id)
        result = _promoted(session.past, commit, repeated=not decision.steps)
        trouble = serve(session, promised=True)
        return replace(result, materialized=not trouble, reason=result.reason + trouble)


def _commit_of(past: Past, decision: Decision, receipt_id: str) -> LedgerCommit:
    """The commit that was just decided, or the one that consumed the receipt before."""
    steps = decision.steps
    if not steps and (entry := past.state.entry(receipt_id)):
        epoch = past.epoch(entry.serving_epoch)
        steps = epoch[0].steps if epoch else ()
    for step in steps:
        if isinstance(step, RecordCommit) and step.commit.receipt_id == receipt_id:
            return step.commit
    raise Malformed(f"the promotion of {receipt_id} is no longer where it was written")


def _promoted(past: Past, commit: LedgerCommit, *, repeated: bool) -> PromotionResult:
    epoch = commit.serving_epoch
    reason = f"{'Already promoted' if repeated else 'Promoted'} as epoch {epoch}."
    if past.state.active.active_champion_ref != commit.candidate_id:
        reason += (
            " It is no longer the champion: "
            f"`ruflo-flywheel rollback --to-epoch {epoch}` would serve it again."
        )
    return PromotionResult(
        success=True,
        code="already_promoted" if repeated else "promoted",
        reason=reason,
        idempotent=repeated,
        transaction_id=commit.transaction_id,
        receipt_id=commit.receipt_id,
        champion_ref=commit.candidate_id,
        ledger_head=head_after(commit),
        serving_epoch=epoch,
    )


def _materialize(session: Session) -> MaterializationResult:
    state, found = session.state, session.found.pointer_status
    trouble = serve(session, promised=True)
    if trouble:
        code, reason = "not_served", f"Epoch {state.active.serving_epoch} is committed.{trouble}"
    elif state.params is None:
        code, reason = "nothing_to_serve", "No policy is committed, so none is served."
    else:
        code, reason = "served", f"Epoch {state.active.serving_epoch} is served."
    return MaterializationResult(
        success=not trouble,
        code=code,
        reason=reason,
        idempotent=found in ("current", "unused"),
        found=found,
        served=session.served,
        materialized=None if code == "nothing_to_serve" else not trouble,
        quarantined=tuple(session.quarantined),
    )


def _no_key(key_id: str) -> SigningKey:
    raise AssertionError(f"registering must never sign with {key_id}")
