"""Where a promotion's time goes: the call stack is sampled by the wall clock, on new stores."""

import os
import signal
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from inspect import unwrap
from pathlib import Path
from random import Random
from types import FrameType

from ruflo_flywheel.common.ed25519 import SigningKey, signature_holds
from ruflo_flywheel.core.rules import NEWEST_RULES
from ruflo_flywheel.core.signing import seal
from ruflo_flywheel.evaluation.scores import gather_scores
from ruflo_flywheel.evaluation.under_criteria import to_columns
from ruflo_flywheel.evidence.kinds import admit_receipt
from ruflo_flywheel.evidence.making import evaluate
from ruflo_flywheel.inputs.key_text import parse_signing_key
from ruflo_flywheel.receipts.criteria.findings import report_on
from ruflo_flywheel.receipts.criteria.verdict_v2 import compute_p_values
from ruflo_flywheel.receipts.ruflo.gate import compute_statistics
from ruflo_flywheel.storage import durable
from ruflo_flywheel.storage.journal import Journal
from ruflo_flywheel.storage.lock_waiting import WritersLock
from ruflo_flywheel.storage.survey import survey
from ruflo_flywheel.storage.writer import Writer

from . import ours
from .stores import LEDGER_KEY, new_store, receipt

RUNS = 300
_TICK_S = 0.001
_REST = "The rest"

# A tick counts for the innermost of these functions that is running.
PARTS = {
    "Writes, syncs and renames": (durable.write_at, durable.replace_file, durable.sync_name),
    "Statistics": (compute_statistics, compute_p_values, report_on),
    "Keys and signatures": (parse_signing_key, SigningKey.sign, signature_holds),
    "Reading the scores": (gather_scores, to_columns),
    "Making and parsing the receipt": (evaluate, admit_receipt),
    "Locking, and reading the store": (
        WritersLock.__enter__,
        WritersLock.__exit__,
        survey,
        Journal.transaction_at,
    ),
    "Deciding": (NEWEST_RULES.decide,),
    "Sealing and replaying": (seal,),
    "Making the proof and the pointer": (Writer.serve,),
}
_PART_OF = {unwrap(each).__code__: part for part, functions in PARTS.items() for each in functions}
WORKS = {
    "Evaluate and promote": (ours.evaluate, "criteria"),
    "Register and promote": (ours.promote, "ours"),
    "Commit": (ours.commit, "ours"),
}


def _ticks_during(timed: ours.Timed, first_tick_s: float) -> Counter[str]:
    """Count each part's ticks. One signal can stand for several, since a sync holds them up."""
    ticks, first_tick_at = Counter[str](), time.perf_counter() + first_tick_s

    def on_tick(_: int, frame: FrameType | None) -> None:
        while frame and frame.f_code not in _PART_OF:
            frame = frame.f_back
        due = 1 + int((time.perf_counter() - first_tick_at) / _TICK_S)
        ticks[_PART_OF[frame.f_code] if frame else _REST] += due - ticks.total()

    signal.signal(signal.SIGALRM, on_tick)
    signal.setitimer(signal.ITIMER_REAL, first_tick_s, _TICK_S)
    timed()
    signal.setitimer(signal.ITIMER_REAL, 0)
    return ticks


def profile_table(scratch: Path) -> Iterator[str]:
    """Yield a Markdown table of each part's share of each piece of work."""
    os.environ["RUFLO_FLYWHEEL_LEDGER_KEY"] = str(LEDGER_KEY)
    totals, rng = {work: Counter[str]() for work in WORKS}, Random(0)
    for _ in range(RUNS):
        for work, (prepare, kind) in WORKS.items():
            flywheel = new_store(Path(tempfile.mkdtemp(dir=scratch)), kind)
            data = receipt(flywheel.status().state).decode() if kind == "ours" else ""
            timed = prepare(str(flywheel.project_root), data)
            totals[work] += _ticks_during(timed, first_tick_s=rng.uniform(1e-6, _TICK_S))
    yield f"| Share of the time | {' | '.join(WORKS)} |\n|---|--:|--:|--:|"
    for part in (*PARTS, _REST):
        shares = (f"{t[part] / t.total():.0%}" if t[part] else "" for t in totals.values())
        yield f"| {part} | {' | '.join(shares)} |"
