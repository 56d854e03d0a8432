"""Stores of each size, ours and ruflo's, built by the product and kept between runs."""

import os
import shutil
import sys
from pathlib import Path
from random import Random

from faultsuite.fixtures import key, make_receipt, policy
from ruflo_flywheel import ActivePolicyState, Flywheel
from ruflo_flywheel.receipts.gates.ruflo import ITERATIONS
from ruflo_flywheel.storage.disk import Disk
from ruflo_flywheel.storage.host import Host, system_clock

CACHE = Path(__file__).parent.parent / ".cache"
RUFLO = CACHE / "ruflo" / "node_modules" / "@claude-flow" / "cli"
STORES = CACHE / "bench"
LEDGER_KEY = STORES / "ledger.pem"
PAIRS = 100


class _Unsynced(Disk):
    """Only for building. Every measurement uses the real Disk."""

    def _flush(self, descriptor: int) -> None:
        pass


def receipt(state: ActivePolicyState, pairs: int = PAIRS) -> bytes:
    """Nine tasks in ten are wins, which is enough for the 100,000th sequential test."""
    rng = Random(state.serving_epoch)
    baselines = [round(rng.uniform(0.3, 0.6), 4) for _ in range(pairs)]
    scores = [
        (f"task-{n}", score, score + (round(rng.uniform(0.01, 0.2), 4) if n % 10 else 0))
        for n, score in enumerate(baselines)
    ]
    number = state.serving_epoch + 1
    return make_receipt(state, number, scores=scores, iterations=ITERATIONS, now_ms=system_clock())


def new_store(root: Path, **options: Host) -> Flywheel:
    trust = [key("signer").key_id]
    return Flywheel.create(root, policy=policy(0), trust=trust, ledger_key=LEDGER_KEY, **options)


def working_copy(name: str, target: Path) -> Path:
    """ruflo never rewrites a receipt's file, so those are linked and not copied."""

    def copy(source: str, destination: str) -> None:
        (os.link if Path(source).parent.name == "receipts" else shutil.copy)(source, destination)

    return shutil.copytree(STORES / name, target, symlinks=True, copy_function=copy)


def build(sizes: list[int]) -> None:
    """One history, grown through the public API, and copied and exported as it passes each size."""
    host, growing = Host(_Unsynced()), STORES / "growing"
    if not growing.exists():
        new_store(growing, host=host)
    flywheel = Flywheel.open(growing, ledger_key=LEDGER_KEY, host=host)
    for size in sizes:
        if (STORES / f"ruflo-{size}" / ".claude-flow" / "flywheel-v1").exists():
            continue
        print(f"Building stores of {size:,} promotions, once.", file=sys.stderr)
        while (state := flywheel.status().state).serving_epoch < size:
            receipt_id = flywheel.register_receipt(receipt(state)).receipt_id
            assert flywheel.promote_flywheel_candidate(receipt_id, True).materialized
        assert state.serving_epoch == size, f"Remove {STORES}: its history is past this size."
        shutil.rmtree(STORES / f"ours-{size}", ignore_errors=True)
        working_copy("growing", STORES / f"ours-{size}")
        flywheel.export_ruflo(STORES / f"ruflo-{size}")
