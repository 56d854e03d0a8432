"""An operator's orders. Each is one signed transaction that records its reason and actor."""

from collections.abc import Iterable
from pathlib import Path

import msgspec
from msgspec.structs import replace

from ..common.keys import KEY_PREFIX
from ..common.text import counted
from ..common.types import ContentId
from ..core import requests as r
from ..core.history import Past
from ..core.signing import KeyFinder
from ..core.state import Settings
from ..core.steps import RecordCommit
from ..core.transitions import not_registered
from ..errors import BadInput
from ..inputs.arguments import listed
from ..inputs.files import FilePath
from ..inputs.keys import KeySource, read_public_key, read_public_keys
from ..results import BackedPromotion, OrderResult
from ..storage.durable import reporting
from ..storage.layout import Layout
from ..storage.session import Session
from ..storage.store import Store
from ..storage.survey import check_epoch_head
from .handle import (
    UNCONFIRMED,
    Handle,
    actor_name,
    checked,
    is_whole_id,
    note,
    refusal,
    resolve_receipt_id,
    serve,
)


class Controls(Handle):
    def revoke(
        self, receipt_id: str, *, reason: str, confirmation: bool = False, actor: str | None = None
    ) -> OrderResult:
        """Keep a receipt from ever being promoted."""
        whole = self._store.read(lambda found: resolve_receipt_id(found.state, receipt_id))
        if not is_whole_id(whole):
            return refusal(OrderResult, [not_registered(whole)])
        order = r.Revoke(*_why_and_who(reason, actor), whole)
        return self._order(order, confirmation, f"Revoked {whole}.")

    def rollback(
        self, to_epoch: int, *, reason: str, confirmation: bool = False, actor: str | None = None
    ) -> OrderResult:
        """Serve an earlier epoch's champion again, as a new epoch."""
        order = r.Rollback(*_why_and_who(reason, actor), to_epoch)
        return self._order(order, confirmation, f"The champion of epoch {to_epoch} is back.")

    def reconfigure(
        self,
        *,
        reason: str,
        confirmation: bool = False,
        actor: str | None = None,
        gate_version: str | None = None,
        policy_schema_version: str | None = None,
        safety_envelope_ref: str | None = None,
        allow_substitutions: Iterable[str] = (),
        disallow_substitutions: Iterable[str] = (),
        allow_attestors: Iterable[str] = (),
        disallow_attestors: Iterable[str] = (),
    ) -> OrderResult:
        """Change what receipts must match, which expires the pending ones, or the allowances."""
        settings = checked_settings(gate_version, policy_schema_version, safety_envelope_ref)
        lists = allow_substitutions, disallow_substitutions, allow_attestors, disallow_attestors
        allowances = (listed(names, "allowances") for names in lists)
        order = r.Reconfigure(*_why_and_who(reason, actor), settings, *allowances)
        if order == r.Reconfigure(order.reason, order.actor):
            raise BadInput("invalid_argument", "Name a setting or an allowance to change.")
        return self._order(order, confirmation, "Reconfigured.")

    def reset_evidence(
        self, *, reason: str, confirmation: bool = False, actor: str | None = None
    ) -> OrderResult:
        """Start the sequential tests from 1 again. Only receipts issued from now on will count."""
        order = r.EvidenceReset(*_why_and_who(reason, actor))
        return self._order(order, confirmation, "The next sequential test is number 1.")

    def trust_key(
        self, key: KeySource, *, reason: str, confirmation: bool = False, actor: str | None = None
    ) -> OrderResult:
        """Accept receipts signed with this public key."""
        order = r.TrustKey(*_why_and_who(reason, actor), self._key_id(key))
        return self._order(order, confirmation, f"{order.key} is trusted.")

    def distrust_key(
        self, key: KeySource, *, reason: str, confirmation: bool = False, actor: str | None = None
    ) -> OrderResult:
        """Stop this key's pending receipts. The result lists the promotions that it backed."""
        order = r.DistrustKey(*_why_and_who(reason, actor), self._key_id(key))
        result = self._order(order, confirmation, f"{order.key} is distrusted.")
        if not result.success:
            return result
        backed = self._store.read(lambda found: _backed_by(found.past, order.key))
        return replace(result, backed_promotions=backed)

    def rotate_ledger_key(
        self,
        *,
        reason: str,
        confirmation: bool = False,
        actor: str | None = None,
        new_key: FilePath | None = None,
        old_key_lost: bool = False,
    ) -> OrderResult:
        """Sign heads with another key: the one in `new_key`, which is made if it is not there."""
        why_and_who = _why_and_who(reason, actor)
        if confirmation is not True:
            return refusal(OrderResult, [UNCONFIRMED])
        self._require_store()
        with reporting(self._layout.folder, writing=True):
            key, path = self._keyring.provide(Path(new_key).absolute() if new_key else None)
        result = self._order(
            r.RotateLedgerKey(*why_and_who, key.key_id, old_key_lost),
            confirmation,
            f"The ledger key is now {key.key_id}, in {path}. Back it up.",
            lambda key_id: key if key_id == key.key_id else self._keyring.find(key_id),
        )
        if not result.success:
            return result
        self._keyring.named = path
        return replace(result, ledger_key=key.key_id, ledger_key_file=str(path))

    def backup(self, folder: FilePath) -> OrderResult:
        """Copy the store into `folder`, which becomes a project root. Keys are not copied."""
        from .backup import copy_store

        target = Layout(folder)
        with reporting(target.root, writing=True):
            state = copy_store(self._store, target)
        copied = counted(state.transaction_count, "transaction")
        done = f"Copied and verified {copied} in {target.root}."
        copy = Store(target, self._host, self._store.lock_timeout_s)
        return copy.write(lambda session: _answer(session, done, changed=True))

    def repair(
        self,
        *,
        backup: FilePath | None = None,
        accept_loss: bool = False,
        reason: str = "",
        confirmation: bool = False,
        actor: str | None = None,
        old_key_lost: bool = False,
        ledger_public_keys: Iterable[KeySource] = (),
    ) -> OrderResult:
        """Restore damaged bytes from `backup`; with `accept_loss`, give up what stays damaged.

        With `ledger_public_keys`, a change to an unpinned key that the old one did not sign is
        damage too, as it is in an audit.
        """
        from .repair import Acceptance, Repairer

        if not (isinstance(accept_loss, bool) and isinstance(old_key_lost, bool)):
            raise BadInput("invalid_argument", "accept_loss and old_key_lost must be booleans.")
        if backup is None and not accept_loss:
            raise BadInput("invalid_argument", "Give --from BACKUP, or --accept-loss, or both.")
        pins = read_public_keys(ledger_public_keys)
        accepted = Acceptance(*_why_and_who(reason, actor), old_key_lost) if accept_loss else None
        if confirmation is not True:
            return refusal(OrderResult, [UNCONFIRMED])
        self._require_store()
        folder = self._layout.folder
        with (
            reporting(folder, writing=True),
            self._host.disk.lock(folder, self._store.lock_timeout_s),
        ):
            repairer = Repairer(self._store, self._keyring, pins or None)
            changed, done, loss = repairer.repair(Layout(backup) if backup else None, accepted)
        result = self._store.write(lambda s: _answer(s, done, changed=changed), whole=True)
        return replace(result, loss=loss)

    def _order(
        self, order: r.Request, confirmation: bool, done: str, find_key: KeyFinder | None = None
    ) -> OrderResult:
        order = checked(order)
        if confirmation is not True:
            return refusal(OrderResult, [UNCONFIRMED])

        def job(session: Session) -> OrderResult:
            if isinstance(order, r.Rollback):
                check_epoch_head(session.past, order.to_epoch)
            decision = session.transact(order, find_key or self._keyring.find)
            if decision.failures:
                serve(session, promised=False)
                return refusal(OrderResult, decision.failures, state=session.state.active)
            promised = isinstance(order, r.Rollback)
            return _answer(session, done, changed=bool(decision.steps), promised=promised)

        return self._store.write(job)

    def _key_id(self, key: KeySource) -> str:
        """Also takes a prefix of a key that the store knows, since its file may be gone."""
        trust = self._store.read(lambda found: found.state.trust)
        digits = str(key).removeprefix(KEY_PREFIX)
        keys = trust.trusted_keys + trust.distrusted_keys
        known = [k for k in keys if k.startswith(KEY_PREFIX + digits)]
        return known[0] if len(known) == 1 and len(digits) >= 4 else read_public_key(key)


def checked_settings(gate: str | None, schema: str | None, envelope: str | None) -> Settings:
    if envelope is not None:
        require_content_id(envelope, "safety envelope")
    return checked(Settings(gate, schema, envelope))


def require_content_id(text: str, what: str) -> None:
    try:
        msgspec.convert(text, ContentId)
    except msgspec.ValidationError:
        reason = f"The {what} must be sha256: and 64 lower-case hex digits, not {text!r:.80}."
        raise BadInput("invalid_argument", reason) from None


def _why_and_who(reason: str, actor: str | None) -> tuple[str, str]:
    return note(reason, "reason"), actor_name(actor)


def _answer(session: Session, done: str, *, changed: bool, promised: bool = True) -> OrderResult:
    trouble = serve(session, promised=promised)
    return OrderResult(
        success=True,
        code="done" if changed else "unchanged",
        reason=done + trouble,
        idempotent=not changed,
        transaction_id=session.transaction_id,
        state=session.state.active,
        materialized=None if session.state.params is None else not trouble,
    )


def _backed_by(past: Past, key_id: str) -> tuple[BackedPromotion, ...]:
    backed = []
    for transaction, raised in filter(None, map(past.epoch, past.epoch_numbers())):
        request, recorded = transaction.intent.request, transaction.step(RecordCommit)
        if recorded is None:
            continue
        receipt_id = recorded.commit.receipt_id
        signed = [request] if isinstance(request, r.Promote) else past.copies(receipt_id)
        if any(copy.signer == key_id for copy in signed):
            backed.append(BackedPromotion(raised.serving_epoch, receipt_id))
    return tuple(reversed(backed))
