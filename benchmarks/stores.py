"""Stores of each size, ours and ruflo's, built by the product and kept between runs.

`ours-N` follows ruflo's rule, `ruflo-N` is its export, and `criteria-N` has criteria.
"""

import os
import shutil
import sys
from pathlib import Path
from random import Random

import msgspec
from msgspec.structs import replace

from faultsuite.selftest.stage.fixtures import key, make_receipt, policy
from ruflo_flywheel import ActivePolicyState, CriteriaReceipt, EvaluationInput, Flywheel, Receipt
from ruflo_flywheel.common.canonical import ZERO_ID, canonical
from ruflo_flywheel.common.exact import exact_id, exact_json
from ruflo_flywheel.core.requests import Allowances, Promote, Register
from ruflo_flywheel.core.state import State
from ruflo_flywheel.evaluation.given import Evaluation
from ruflo_flywheel.evaluation.under_criteria import sign_criteria_payload
from ruflo_flywheel.evaluation.under_ruflos_rule import sign_payload
from ruflo_flywheel.evidence.making import evaluate
from ruflo_flywheel.operations.project import Project
from ruflo_flywheel.receipts.criteria.receipt import CriteriaPayload
from ruflo_flywheel.receipts.exact_policy import EXACT_POLICY, encode_policy
from ruflo_flywheel.receipts.ruflo.gate import ITERATIONS, bootstrap_seed
from ruflo_flywheel.receipts.ruflo.model import Payload
from ruflo_flywheel.ruflo.neighbour import Ruflo
from ruflo_flywheel.storage.disk import Disk
from ruflo_flywheel.storage.host import SYSTEM, Host, system_clock
from ruflo_flywheel.storage.store import Done
from ruflo_flywheel.storage.writer import Writer

CACHE = Path(__file__).parent.parent / ".cache"
RUFLO = CACHE / "ruflo" / "node_modules" / "@claude-flow" / "cli"
MLFLOW_PYTHON = CACHE / "mlflow" / "bin" / "python"
STORES = CACHE / "bench"
LEDGER_KEY = STORES / "ledger.pem"
PAIRS = 100
_BATCH = 250
CRITERIA = {
    "goals": [{"metric": "quality"}],
    "guardrails": [{"metric": "cost", "better": "lower", "max_loss": "10%"}],
}


class Unsynced(Disk):
    """A disk that never syncs. No write through it is ever measured."""

    def _flush(self, descriptor: int) -> None:
        pass


def _scores(epoch: int, pairs: int) -> list[tuple[str, float, float]]:
    """Make scores with nine wins in ten, which is enough for the 100,000th sequential test."""
    rng = Random(epoch)
    baselines = [round(rng.uniform(0.3, 0.6), 4) for _ in range(pairs)]
    return [
        (f"task-{n}", score, round(score + (rng.uniform(0.01, 0.2) if n % 10 else 0), 4))
        for n, score in enumerate(baselines)
    ]


def receipt(state: ActivePolicyState, pairs: int = PAIRS) -> bytes:
    """Make a receipt in ruflo's format that can be promoted next."""
    scores, number = _scores(state.serving_epoch, pairs), state.serving_epoch + 1
    return make_receipt(state, number, scores=scores, iterations=ITERATIONS, now_ms=system_clock())


def prompt(number: int) -> str:
    """Return a prompt of about 1 kB."""
    return f"Version {number}. " + "Answer the question {{question}} briefly. " * 24


def evaluation(epoch: int) -> EvaluationInput:
    """Describe a signed evaluation of a prompt that meets CRITERIA."""
    rng = Random(epoch)
    scores = [
        (
            f"{epoch}-{task}",  # New tasks, or these would have to be the last winner's scores.
            {"quality": baseline, "cost": rng.randint(90, 110)},
            {"quality": candidate, "cost": rng.randint(90, 110)},
        )
        for task, baseline, candidate in _scores(epoch, PAIRS)
    ]
    candidate, signer = {"prompt": prompt(epoch + 1)}, key("signer").to_pem()
    return EvaluationInput(candidate=candidate, scores=scores, private_key=signer)


def new_store(root: Path, kind: str = "ours") -> Flywheel:
    """Create a store of one of our two kinds."""
    rule = {"policy": policy(0), "rule": "ruflo"}
    if kind == "criteria":
        rule = {"policy": {"prompt": prompt(0)}, "criteria": CRITERIA}
    trust = [key("signer").key_id]
    return Flywheel.create(root, trust=trust, ledger_key=LEDGER_KEY, **rule)


def working_copy(name: str, target: Path) -> Path:
    """Copy a store. ruflo never rewrites a receipt's file, so those are linked."""

    def copy(source: str, destination: str) -> None:
        (os.link if Path(source).parent.name == "receipts" else shutil.copy)(source, destination)

    return shutil.copytree(STORES / name, target, symlinks=True, copy_function=copy)


def _first_payload(state: State) -> Payload | CriteriaPayload:
    """Evaluate once. A history's receipts all have these scores, and so these statistics."""
    if state.criteria:
        data = evaluate(Evaluation(evaluation(0), state.summary(), SYSTEM.clock, SYSTEM.new_id))
        return msgspec.json.decode(data, type=CriteriaReceipt).payload
    # With one gain on every task, the bootstrap gives the same result from any seed.
    scores = [(task, score, score + 0.1234) for task, score, _ in _scores(0, PAIRS)]
    data = make_receipt(state.active, scores=scores, iterations=ITERATIONS, now_ms=system_clock())
    return msgspec.json.decode(data, type=Receipt).payload


def _next_receipt(first: Payload | CriteriaPayload, state: State) -> Receipt | CriteriaReceipt:
    """Sign the first receipt's scores anew, for the next policy against the champion."""
    active, number = state.active, state.active.serving_epoch + 1
    payload = replace(
        first,
        receipt_id=ZERO_ID,
        baseline_ref=active.active_champion_ref,
        expected_ledger_head=active.ledger_head,
    )
    if isinstance(payload, CriteriaPayload):
        params = {"prompt": prompt(number)}
        payload = replace(
            payload,
            candidate_id=exact_id(params),
            candidate_policy=exact_json(params),
            baseline_policy_id=state.policy_id,
        )
        return sign_criteria_payload(payload, key("signer"))
    candidate = encode_policy(policy(number), "The candidate")
    seed = bootstrap_seed(
        first.corpus_hash, candidate.policy_id, payload.baseline_ref, first.evaluation_run_id
    )
    exact = {EXACT_POLICY: exact_json(candidate.params)}
    payload = replace(
        payload,
        candidate_id=candidate.policy_id,
        candidate_policy=candidate.signed,
        statistics=replace(first.statistics, seed_hex=seed.hex()),
        evidence=replace(first.evidence, verification=first.evidence.verification | exact),
    )
    return sign_payload(payload, key("signer"))


def _grow(root: Path, size: int) -> None:
    """Promote up to an epoch by the product's own rules and writer, many times under one lock."""
    project = Project(root, LEDGER_KEY, 0, Host(Unsynced()), None, Ruflo)
    signer, find_key = key("signer").key_id, project.keyring.find
    first = project.store.read(lambda survey: _first_payload(survey.state))

    def promote_some(writer: Writer) -> None:
        for _ in range(min(_BATCH, size - writer.state.active.serving_epoch)):
            signed = _next_receipt(first, writer.state)
            receipt_id, data = signed.payload.receipt_id, msgspec.Raw(canonical(signed))
            writer.commit(Register(receipt_id, signer, data), find_key)
            decision = writer.commit(Promote(receipt_id, signer, Allowances(), "bench"), find_key)
            assert not decision.failures, decision.failures

    def epoch_reached(done: Done) -> int:
        return done.state.active.serving_epoch

    while (epoch := project.store.transact(promote_some, epoch_reached)) < size:
        pass
    assert epoch == size, f"Remove {STORES}: its history is past this size."


def build(kind: str, sizes: list[int]) -> None:
    """Grow one history, and copy it as it passes each size."""
    growing, draft = STORES / f"growing-{kind}", STORES / f"draft-{kind}"
    if not growing.exists():
        new_store(growing, kind)
    for size in sizes:
        done, exported = STORES / f"{kind}-{size}", STORES / f"ruflo-{size}"
        if done.exists():
            continue
        print(f"Building {done.name}, once.", file=sys.stderr)
        _grow(growing, size)
        if kind == "ours":
            shutil.rmtree(exported, ignore_errors=True)
            Flywheel.open(growing, host=Host(Unsynced())).export_ruflo(exported)
        shutil.rmtree(draft, ignore_errors=True)
        working_copy(growing.name, draft).rename(done)
