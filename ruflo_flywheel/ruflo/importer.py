"""Reading ruflo's store, which ruflo reads as empty whenever it cannot read it at all."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec import Raw

from .. import limits
from ..common.canonical import canonical, digest_id
from ..common.values import JsonObject, check_value, decode_text, parse_json
from ..core import requests as r
from ..core.history import settings_of, synopsis_of
from ..core.ledger import FIRST_HEAD, head_after, with_commit_id
from ..core.records import Malformed
from ..core.state import EvidencePeriod, ReceiptState, Settings
from ..errors import BadInput, InvalidReceipt, StoreBusy, StoreDamaged
from ..receipts.policy import names_policy, restore_numbers, served_params
from ..receipts.verify import admit_receipt, check_historic
from ..storage.disk import Disk
from ..storage.host import Host
from ..storage.layout import Layout
from .fence import RufloPaths, has_ruflo_store, raise_fence, ruflo_is_writing
from .model import RufloState

_STATE_BYTES = 2**30


class _Champion(NamedTuple):
    ref: str
    settings: Settings
    params: JsonObject | None


class RufloStore:
    """Its ledger is checked on opening, and each receipt as it is imported."""

    def __init__(self, disk: Disk, root: Path) -> None:
        self._disk, self._root, self._paths = disk, root, RufloPaths(root)
        if not has_ruflo_store(disk, root):
            raise BadInput(
                "no_ruflo_store",
                f"{self._paths.folder} holds no ruflo store. Check --project-root, "
                "or start afresh with `ruflo-flywheel init`.",
            )
        data = self._read(self._paths.state, _STATE_BYTES)
        self.digest = digest_id(data)
        try:
            document = parse_json(decode_text(data, "it"), "it")
            self._state = msgspec.convert(document, RufloState)
            check_value([self._state.active_policy, self._state.sequential_resets], "it")
            self._check_ledger()
            self._check_receipt_states()
        except (BadInput, msgspec.ValidationError, UnicodeEncodeError) as error:
            raise self.damaged(f"ruflo's state cannot be read ({error})") from None

    def requests(self, genesis: r.Genesis, host: Host) -> Iterator[r.Request]:
        state = self._state
        yield genesis
        promoted: dict[str, _Champion] = {}
        for item in self._receipts(host.clock()):
            if item.status == "consumed":
                receipt = synopsis_of(item)
                promoted[item.receipt_id] = _Champion(
                    receipt.candidate_id, settings_of(receipt), served_params(receipt)
                )
            yield r.Import(item)
        params = None
        if state.active_policy is not None:
            params = restore_numbers(state.active_policy, state.active_policy_schema_version or "")
        yield from map(r.Import, self._commits(promoted, params))
        evidence = EvidencePeriod(
            state.evidence_epoch,
            len(state.sequential_tests),
            state.evidence_epoch_started_at or None,
        )
        yield r.Import(
            r.ImportedState(
                state.active_champion_ref,
                None if state.commits else params,
                state.settings,
                evidence,
                state.sequential_resets,
            )
        )
        self._stop_ruflo(host)

    def damaged(self, problem: str, path: Path | None = None) -> StoreDamaged:
        remedy = (
            "Nothing was imported. Restore the file from a backup; or, to start afresh, "
            f"move {self._paths.folder} aside and run `ruflo-flywheel init`."
        )
        return StoreDamaged("ruflo_store_damaged", path or self._paths.state, 0, problem, remedy)

    def _commits(
        self, promoted: dict[str, _Champion], active_params: JsonObject | None
    ) -> Iterator[r.ImportedCommit]:
        """Each keeps the settings that its champion had, since a rollback compares them."""
        state, known = self._state, dict[str, _Champion]()
        first = next(filter(None, (promoted.get(c.receipt_id) for c in state.commits)), None)
        for commit in state.commits:
            ref = commit.candidate_id
            # A commit with no receipt is a rollback or a repair in a store that we exported.
            champion = promoted.get(commit.receipt_id) or known.get(ref)
            if champion is None:  # The champion from before the first promotion.
                params = active_params if ref == state.active_champion_ref else None
                champion = _Champion(ref, first.settings if first else state.settings, params)
            if champion.ref != ref:
                raise self.damaged(f"commit {commit.sequence} does not match its receipt")
            known[ref] = champion
            yield r.ImportedCommit(commit, champion.settings, champion.params)

    def _stop_ruflo(self, host: Host) -> None:
        """Last, so that a refused import leaves ruflo working; then see that it wrote nothing."""
        if not ruflo_is_writing(host, self._root):
            raise_fence(host, Layout(self._root))
            if digest_id(self._read(self._paths.state, _STATE_BYTES)) == self.digest:
                return
        raise StoreBusy("busy", "ruflo is writing its store. Stop it, and repeat the import.")

    def _read(self, path: Path, limit: int) -> bytes:
        try:
            data = self._disk.read(path, 0, limit + 1)
        except FileNotFoundError:
            raise self.damaged("the file is missing", path) from None
        limits.enforce(len(data), limit, "bytes", str(path))
        return data

    def _check_ledger(self) -> None:
        state, head, epoch = self._state, FIRST_HEAD, 0
        for sequence, commit in enumerate(state.commits, 1):
            if (
                with_commit_id(commit) != commit
                or (commit.sequence, commit.previous_ledger_head) != (sequence, head)
                or commit.serving_epoch <= epoch
            ):
                raise self.damaged(f"the hash chain breaks at commit {sequence}")
            head, epoch = head_after(commit), commit.serving_epoch
        champion = state.commits[-1].candidate_id if state.commits else state.active_champion_ref
        if (head, epoch, champion) != (
            state.ledger_head,
            state.serving_epoch,
            state.active_champion_ref,
        ):
            raise self.damaged(
                "the ledger head, epoch or champion does not follow from the commits"
            )
        if state.active_policy is not None and not names_policy(champion, state.active_policy):
            raise self.damaged("activePolicy is not the champion's policy")

    def _check_receipt_states(self) -> None:
        state = self._state
        by_receipt = {commit.receipt_id: commit for commit in state.commits}
        for receipt_id, found in state.receipt_states.items():
            commit = by_receipt.get(receipt_id)
            expected = (commit.promoted_at, commit.transaction_id) if commit else (None, None)
            if (
                found.receipt_id != receipt_id
                or (found.status == "consumed") != (commit is not None)
                or (found.promoted_at, found.promotion_transaction_id) != expected
            ):
                raise self.damaged(f"the state of receipt {receipt_id} contradicts the commits")
        champions = set()
        for commit in state.commits:
            champions.add(commit.baseline_ref)
            if (
                commit.receipt_id not in state.receipt_states
                and commit.candidate_id not in champions
            ):
                raise self.damaged(f"commit {commit.sequence} has no receipt")
        tests = state.sequential_tests
        if sorted(tests.values()) != list(range(1, len(tests) + 1)):
            raise self.damaged("sequentialTests has a gap or a repeat")

    def _receipts(self, now_ms: int) -> Iterator[r.ImportedReceipt]:
        states = self._state.receipt_states
        # ruflo will not promote a file that it has no state for, and neither will we.
        strays = [f"sha256:{path.stem}" for path in self._paths.receipt_files(self._disk)]
        listed = sorted(states.values(), key=lambda found: found.registered_at) + [
            ReceiptState(stray, "expired", now_ms, None, None)
            for stray in strays
            if stray not in states
        ]
        for found in listed:
            path = self._paths.receipts / f"{found.receipt_id.removeprefix('sha256:')}.json"
            try:
                item = self._receipt(self._read(path, limits.INPUT_BYTES), found)
                if synopsis_of(item).receipt_id != found.receipt_id:
                    raise self.damaged("the file holds another receipt than its name says", path)
            except InvalidReceipt as error:
                raise self.damaged(f"the receipt's {error.field} {error.problem}", path) from None
            except (BadInput, Malformed, msgspec.DecodeError, LookupError, TypeError) as error:
                raise self.damaged(f"the receipt cannot be read ({error})", path) from None
            yield item

    def _receipt(self, data: bytes, found: ReceiptState) -> r.ImportedReceipt:
        try:
            _, signer, data = admit_receipt(data, "it")
            historic = False
        except InvalidReceipt:
            document = check_value(parse_json(decode_text(data, "it"), "it"), "it")
            data, historic = canonical(document), True
            signed = "signature" in document or found.status == "consumed"
            signer = check_historic(data, signed=signed)
        test_index = self._state.sequential_tests.get(found.receipt_id, 0)
        return r.ImportedReceipt(
            found.receipt_id,
            signer,
            Raw(data),
            historic,
            found.status,
            found.registered_at,
            test_index,
        )
