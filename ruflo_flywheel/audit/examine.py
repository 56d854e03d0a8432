"""One pass over a journal that believes nothing it can work out again.

For each transaction:
1. Its checksums and chain value hold, and it can be applied.
2. Its head is signed by the ledger key of its time, and by both keys at a rotation. A key that
   no earlier one vouches for is pinned.
3. Its receipt verifies.
4. Deciding its request again, as of its recorded time, gives its steps.
"""

from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from ..core import requests as r
from ..core.history import JournalHistory, synopsis_of
from ..core.records import Malformed, Transaction, Unknown
from ..core.replay import EMPTY
from ..core.rules import RULES, Rules
from ..core.rules.case import Moment
from ..core.signing import required_signers, signature_problem
from ..core.state import State
from ..errors import BadInput, StoreDamaged
from ..receipts.ruflo.policy import served_params
from ..storage.journal import Journal
from .authentication import KnownKeys
from .checks import Check, CheckRunner
from .grounds import count_grounds
from .receipts import Claim, problem_with
from .report import Coverage, Finding

# It is given the history before a transaction, the transaction, and the state after it.
Observer = Callable[[JournalHistory, Transaction, State], None]

MOST_FINDINGS = 100
_RECENT = 8  # A promotion's receipt, and the three promotions before it with theirs.
# Each stage is done for a batch of transactions in turn, which keeps it in the processor's cache.
_BATCH_TRANSACTIONS = 32
_BATCH_BYTES = 2**21


class _Replayed(NamedTuple):
    before: JournalHistory
    transaction: Transaction
    after: State


class Examination:
    """One pass over a journal, and its findings. With `known` as None, any ledger key will do."""

    def __init__(self, journal: Journal, *, quick: bool, known: KnownKeys | None = None) -> None:
        self._journal, self._quick, self._known = journal, quick, known
        self.state = EMPTY
        self.findings: list[Finding] = []
        self.coverage = Coverage()
        self.read_to_the_end = False
        self._junk: set[tuple[str, str | None]] = set()  # Each copy's receipt ID and signer.
        self._recent: dict[int, Transaction] = {}  # By offset.
        self.stopped_at_debris = False  # The only fault was bytes that a torn write could leave.

    def run(
        self, end: int, observe: Observer, *, workers: int = 1, stop_at_first: bool = False
    ) -> None:
        """Examine the journal up to `end`, and show each transaction to `observe`.

        With `stop_at_first`, `state` ends as the last one that is beyond doubt. A junk
        registration or approval casts none, unless a promotion rests on it: anyone can append one.
        Nor does the envelope: another release of jsonschema or of Python may read it otherwise.
        """
        with closing(CheckRunner(workers, self.add)) as runner:
            try:
                self._journal.check_header()
                for batch in self._batches(end, 1 if stop_at_first else _BATCH_TRANSACTIONS):
                    checks = [*map(self._head_check, batch), *map(self._receipt_check, batch)]
                    runner.run([*filter(None, checks)], is_last=batch[-1].after.length >= end)
                    for before, transaction, after in batch:
                        self._check_pins(transaction)
                        self._check_decision(before, transaction, envelope=not stop_at_first)
                        if stop_at_first and self._is_in_doubt(before, transaction):
                            return
                        self.coverage.transactions += 1
                        self.state = after
                    for replayed in batch:
                        observe(*replayed)
                if self.state is EMPTY:
                    raise Malformed("the journal has no transactions", EMPTY.length)
                self.read_to_the_end = True
            except Malformed as error:
                self.stopped_at_debris = not self.findings and not isinstance(error, Unknown)
                self.add_damage(self._journal.damaged(error), self.state.transaction_count + 1)
            runner.finish()

    def add(self, code: str, number: int | None, offset: int, problem: str) -> None:
        """Record a finding about a transaction, up to the most that a report holds."""
        if len(self.findings) < MOST_FINDINGS:
            reason = f"{problem[0].upper()}{problem[1:]}."
            self.findings.append(Finding(code, str(self._journal.path), number, offset, reason))

    def add_damage(self, damage: StoreDamaged, number: int | None = None) -> None:
        """Record damage as a finding, with its remedy."""
        reason = f"{damage.problem[0].upper()}{damage.problem[1:]}. {damage.remedy}"
        self.findings.append(Finding(damage.code, damage.file, number, damage.offset, reason))

    def _batches(self, end: int, size: int) -> Iterator[list[_Replayed]]:
        """Replay the journal in batches. All that comes before a fault is yielded first."""
        state, batch, fault = EMPTY, list[_Replayed](), None
        try:
            for transaction, after in self._journal.replay(state, end):
                before, state = JournalHistory(state, self._transaction_at), after
                batch.append(_Replayed(before, transaction, after))
                self._recent[transaction.offset] = transaction
                if len(batch) == size or after.length - batch[0].transaction.offset > _BATCH_BYTES:
                    yield batch
                    batch, self._recent = [], dict([*self._recent.items()][-_RECENT:])
        except Malformed as error:
            fault = error
        if batch:
            yield batch
        if fault:
            raise fault

    def _transaction_at(self, offset: int) -> Transaction:
        """Read an earlier transaction. A promotion mostly asks for those just before it."""
        return self._recent.get(offset) or self._journal.transaction_at(offset)

    def _is_in_doubt(self, before: JournalHistory, transaction: Transaction) -> bool:
        """Say whether the findings so far are damage. An unsigned transaction's are put aside."""
        request = transaction.intent.request
        if isinstance(request, r.Register) and self.findings:
            # A writer promotes a true receipt even if the steps that added it were wrong.
            is_false = any(finding.code == "invalid_receipt" for finding in self.findings)
            self.findings.clear()
            if is_false and not before.copy_signed_by(request.receipt_id, request.signer):
                self._junk.add((request.receipt_id, request.signer))
        elif isinstance(request, r.Approve):
            self.findings.clear()  # A promotion that counted it would be decided otherwise.
        elif isinstance(request, r.Promote) and (request.receipt_id, request.signer) in self._junk:
            place = transaction.intent.number, transaction.offset
            self.add("invalid_receipt", *place, "the receipt that it promotes does not verify")
        return bool(self.findings)

    def _head_check(self, replayed: _Replayed) -> Check | None:
        before, (intent, _, commit, offset, _), after = replayed
        signers = required_signers(before.state, intent.request, after.ledger_key)
        if not signers:  # `apply` has seen to it that such a transaction has no signature.
            return None
        self.coverage.signed_heads += 1
        find_problem = partial(signature_problem, commit, signers)
        return Check("bad_head_signature", commit.number, offset, find_problem)

    def _check_pins(self, transaction: Transaction) -> None:
        if self._known and (problem := self._known.problem_with(transaction.intent.request)):
            self.add("unpinned_key", transaction.intent.number, transaction.offset, problem)

    def _receipt_check(self, replayed: _Replayed) -> Check | None:
        transaction = replayed.transaction
        copy = r.stored_receipt(transaction.intent.request)
        if copy is None:
            return None
        historic = isinstance(copy, r.ImportedReceipt) and copy.historic
        statistics = not (historic or self._quick)
        self.coverage.receipt_ids += 1
        self.coverage.receipt_signatures += copy.signer is not None
        self.coverage.receipt_statistics += statistics
        self.coverage.historic_receipts += historic
        place = transaction.intent.number, transaction.offset
        claim = Claim(bytes(copy.receipt), copy.receipt_id, copy.signer, historic, statistics)
        return Check("invalid_receipt", *place, partial(problem_with, claim))

    def _check_decision(
        self, before: JournalHistory, transaction: Transaction, *, envelope: bool
    ) -> None:
        if not envelope:
            before = before._replace(state=replace(before.state, envelope=None))
        intent = transaction.intent
        rules = RULES[intent.rules_version]
        problem: str | None
        try:
            decision = rules.decide(
                before, intent.request, Moment(intent.at, intent.transaction_id)
            )
            if (
                decision.request.kind != intent.request.kind
                or not decision.steps
                or (rules.encode(decision.steps) != rules.encode(transaction.steps))
            ):
                terms = ", ".join(term.term for term in decision.failures)
                why = f"it fails {terms}" if terms else "its request gives other steps, or none"
                problem = f"this {intent.request.kind} should not have been recorded: {why}"
            else:
                problem = self._check_grounds(before, intent.request, rules)
        except (Malformed, BadInput, ValueError, RecursionError) as error:
            problem = f"the decision cannot be made again ({error})"
        if problem:
            self.add("wrong_decision", intent.number, transaction.offset, problem)

    def _check_grounds(
        self, before: JournalHistory, request: r.Request, rules: Rules
    ) -> str | None:
        """Count what a decision took on trust, and check that a policy belongs to its name."""
        coverage = self.coverage
        item = request.item if isinstance(request, r.Import) else request
        coverage.decisions += not isinstance(request, r.Import)
        if isinstance(item, r.Promote) and (
            copy := before.copy_signed_by(item.receipt_id, item.signer)
        ):
            count_grounds(coverage, copy)
        elif isinstance(item, r.Genesis | r.ImportedState) and item.params is not None:
            if not rules.is_named_by(item.champion_ref, item.params):
                return "the policy does not match the champion's ID"
        elif isinstance(item, r.ImportedCommit):
            coverage.imported_commits += 1
            for copy in before.copies(item.commit.receipt_id):
                receipt = synopsis_of(copy)
                forms = (
                    rules.candidate_of(receipt) or served_params(receipt),
                    served_params(receipt),
                )
                is_its_policy = rules.encode(item.params) in map(rules.encode, forms)
                if item.commit.candidate_id != receipt.candidate_id or not is_its_policy:
                    return "the imported commit does not serve its receipt's candidate"
        return None
