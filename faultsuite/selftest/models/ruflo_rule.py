"""What a store should do, written again plainly. It imports nothing of the product."""

import math
from dataclasses import dataclass, field, replace
from typing import NamedTuple

_CLOCK_SKEW_MS = 5 * 60_000


def _threshold(k: int) -> float:
    return math.pi**2 * k**2 / (6 * 0.05)


class Offer(NamedTuple):
    """A receipt. Policies are numbers, and the epoch stands for the ledger head."""

    policy: int
    epoch: int
    gate: str
    schema: str
    wins: int
    losses: int
    accepted: bool
    issued: int
    expires: int
    attested: bool = False  # It rests on the word of an attestor, who must be allowed.


class Served(NamedTuple):
    """An epoch's policy, and the schema that it was admitted under."""

    policy: int
    schema: str


@dataclass(frozen=True)
class Model:
    """A store. Each operation returns the store after it, and whether it succeeds."""

    gate: str
    schema: str
    epochs: dict[int, Served]  # A repair skips the numbers that were lost.
    statuses: dict[Offer, str] = field(default_factory=dict)
    tested: dict[Offer, int] = field(default_factory=dict)
    tests: int = 0  # The count of the champion's budget.
    budget: int = 0
    budgets: dict[int, int] = field(default_factory=dict)  # Each earlier champion's.
    counts: dict[int, int] = field(default_factory=dict)  # Each other budget's.
    repaired_epoch: int = 0
    least_count: int = 0  # Of every budget from before that repair.
    tests_when_served: int = 0  # The count that the pointer shows.
    trusted: bool = True
    attestor_allowed: bool = False
    not_before: int = 0
    ledger_keys: tuple[int, ...] = (0,)  # The last signs, and the others are retired.
    keys_lost: int = 0  # The rotations that the old key did not sign.

    @property
    def epoch(self) -> int:
        """Return the committed epoch."""
        return max(self.epochs)

    @property
    def champion(self) -> Served:
        """Return what the committed epoch serves."""
        return self.epochs[self.epoch]

    def register(self, offer: Offer) -> tuple["Model", bool]:
        """Keep a new receipt, which spends the next test if it has tasks enough to pass it."""
        if offer in self.statuses:
            return self, True
        kept, k = self._with(offer, "evaluated"), self.tests + 1
        if 1.5 ** (offer.wins + offer.losses) < _threshold(k):
            return kept, True
        return replace(kept, tested=self.tested | {offer: k}, tests=k), True

    def promote(self, offer: Offer, now: int) -> tuple["Model", bool]:
        """Serve a receipt's policy, if it is current, believed, and wins its sequential test."""
        status = self.statuses.get(offer)
        if status != "evaluated":
            return self, status == "consumed"
        if offer.expires <= now:
            return self._with(offer, "expired"), False
        current = (offer.epoch, offer.gate, offer.schema) == (self.epoch, self.gate, self.schema)
        believed = self.trusted and (self.attestor_allowed or not offer.attested)
        if not (current and believed and offer.accepted and offer.issued >= self.not_before):
            return self, False
        k = self.tested.get(offer, self.tests + 1)
        threshold = _threshold(k)
        if 1.5 ** (offer.wins + offer.losses) < threshold:
            return self, False
        spent = replace(self, tested=self.tested | {offer: k}, tests=max(self.tests, k))
        if 1.5**offer.wins * 0.5**offer.losses < threshold:
            return spent, False
        served = spent._serve(self.epoch + 1, Served(offer.policy, self.schema))
        return served._draw_on(served.epoch)._with(offer, "consumed"), True

    def revoke(self, offer: Offer) -> tuple["Model", bool]:
        """Close a receipt that was not promoted."""
        if self.statuses.get(offer) in (None, "consumed"):
            return self, False
        return self._with(offer, "revoked"), True

    def rollback(self, epoch: int) -> tuple["Model", bool]:
        """Serve an earlier policy again, if it was admitted under today's schema."""
        if epoch not in self.epochs:
            return self, False
        target = self.epochs[epoch]
        if target.policy == self.champion.policy:
            return self, True
        if target.schema != self.schema:
            return self, False
        return self._serve(self.epoch + 1, target)._draw_on(
            self.budgets.get(target.policy, 0)
        ), True

    def reconfigure(self, gate: str, schema: str) -> tuple["Model", bool]:
        """Change the settings, which expires what is pending."""
        if (gate, schema) == (self.gate, self.schema):
            return self, True
        return replace(self._expire_pending(), gate=gate, schema=schema), True

    def allow_attestor(self, allowed: bool) -> tuple["Model", bool]:
        """Change an allowance, which expires nothing."""
        return replace(self, attestor_allowed=allowed), True

    def reset(self, now: int) -> tuple["Model", bool]:
        """Count the tests from 1 again, for receipts from now on."""
        return replace(self._start_afresh(now), tests=0, tested={}, counts={}, least_count=0), True

    def trust(self, trusted: bool) -> tuple["Model", bool]:
        """Trust or distrust the signer."""
        return replace(self, trusted=trusted), True

    def rotate(self, key: int, old_key_lost: bool) -> tuple["Model", bool]:
        """Sign with another ledger key. A retired one may never return."""
        if key in self.ledger_keys:
            return self, key == self.ledger_keys[-1]
        keys_lost = self.keys_lost + old_key_lost
        return replace(self, ledger_keys=(*self.ledger_keys, key), keys_lost=keys_lost), True

    def repair(self, kept: "Model", has_witness: bool, now: int) -> tuple["Model", bool]:
        """Go back to the state `kept`, and void whatever the lost part may have touched.

        The served policy stays if the kept ledger key vouches for it, under the schema that the
        kept champion came in under. The epoch and the count of tests go on above any that the
        pointer or the witness still shows.
        """
        by_pointer = self.tests_when_served if self.epoch > kept.epoch else 0
        tests = max(kept.tests, by_pointer, self.tests if has_witness else 0) + 1
        wary = replace(kept._start_afresh(now), tests=tests, trusted=False, attestor_allowed=False)
        wary = replace(
            wary, repaired_epoch=self.epoch + 1, least_count=max(tests, kept.least_count)
        )
        policy = (self if self.keys_lost == kept.keys_lost else kept).champion.policy
        served = wary._serve(self.epoch + 1, kept.champion._replace(policy=policy))
        is_kept = policy != kept.champion.policy
        return served._draw_on(kept.budgets.get(policy, 0)) if is_kept else served, True

    def export_and_import(self) -> tuple["Model", bool]:
        """Go through a store of ruflo's, which keeps no trust, no keys and only promoted policies.

        So a policy with no receipt, such as the first or one that a repair kept, survives only as
        the champion, under the first promotion's schema.
        """
        promoted = [offer for offer, status in self.statuses.items() if status == "consumed"]
        first = min(promoted, key=lambda offer: offer.epoch).schema if promoted else self.schema
        schemas = {self.champion.policy: first} | {offer.policy: offer.schema for offer in promoted}
        epochs = {
            number: Served(policy, schemas[policy])
            for number, (policy, _) in self.epochs.items()
            if policy in schemas and (number > 0 or self.epoch == 0)
        }
        return replace(
            self,
            epochs=epochs,
            budget=0,
            budgets={},
            counts={},
            least_count=0,
            trusted=True,
            attestor_allowed=False,
            ledger_keys=self.ledger_keys[-1:],
        ), True

    def _serve(self, epoch: int, served: Served) -> "Model":
        return replace(self, epochs=self.epochs | {epoch: served}, tests_when_served=self.tests)

    def _draw_on(self, budget: int) -> "Model":
        """Put the last champion's count by, and take up that of the new one's budget."""
        counts = self.counts | {self.budget: self.tests}
        tests = counts.get(budget, 0)
        if budget != self.budget and budget < self.repaired_epoch:
            tests = max(tests, self.least_count)
        budgets = self.budgets | {self.champion.policy: budget}
        return replace(self, tests=tests, budget=budget, budgets=budgets, counts=counts)

    def _with(self, offer: Offer, status: str) -> "Model":
        return replace(self, statuses=self.statuses | {offer: status})

    def _expire_pending(self) -> "Model":
        after = {o: "expired" if s == "evaluated" else s for o, s in self.statuses.items()}
        return replace(self, statuses=after)

    def _start_afresh(self, now: int) -> "Model":
        """Expire what is pending, and refuse older receipts.

        A clock that steps back a little lets none in. A date far ahead is taken to be wrong.
        """
        is_wrong = self.not_before > now + _CLOCK_SKEW_MS
        not_before = now if is_wrong else max(now, self.not_before)
        return replace(self._expire_pending(), not_before=not_before)
