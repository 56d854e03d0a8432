"""The commands `evaluate` and `hotfix`."""

from collections.abc import Iterator
from typing import Any

import click

from ..common.canonical import canonical
from ..common.text import short
from ..errors import BadInput
from ..evaluation.policy_files import read_policy
from ..evidence.verdicts import verdict_lines
from ..flywheel import Flywheel
from ..operations.promotion.receipt_files import (
    check_receipt_file,
    saving_a_stranded_receipt,
    write_receipt_file,
)
from ..results import EvaluationReceipt
from ..storage.layout import Layout
from ..suggestions import Command
from . import frame
from .frame import Call, Reply, command
from .options import PLACE, attestor_option, corpus_version_option, file_option, joined
from .output import progress_bar
from .score_options import read_task_file, read_task_ids, score_options, score_table, take_layout
from .scorer_options import advice_when_stopped, calls_row, scorer_options, take_scorer_options
from .signals import unwinding_on_signals

# What a receipt takes with or without scores.
_receipt_options = joined(
    file_option(
        "--private-key",
        help="Signs the receipt. By default, RUFLO_FLYWHEEL_SIGNING_KEY or the key from `init`.",
    ),
    click.option(
        "--gate",
        "gates",
        multiple=True,
        metavar="NAME=true|false",
        help="A check of your own, and whether it passed.",
    ),
    attestor_option,
    click.option(
        "--expires-in",
        "expires_in_s",
        type=float,
        metavar="SECONDS",
        help="How long the receipt lasts. By default, as the criteria say, or a day.",
    ),
    click.option(
        "--label", metavar="TEXT", help="A name for the candidate, which the receipt keeps."
    ),
    click.option("--meta", multiple=True, metavar="KEY=VALUE", help="A note, such as the commit."),
    click.option("--out", type=PLACE, metavar="FILE", help="Also write the receipt here."),
)


@command("evaluate", "evaluate --candidate new.json --scores scores.csv", writes=True)
@file_option("--candidate", required=True, help="The policy to try.")
@score_options
@file_option("--tasks", help="Instead of scores: held-out tasks with IDs, for --scorer.")
@click.option("--scorer", metavar="COMMAND", help='Reads {"policy", "task"}, and prints a score.')
@scorer_options
@click.option("--stop-early", is_flag=True, help="Give up on a candidate that is plainly losing.")
@file_option("--tuning-tasks", help="The tasks that chose the candidate. None may be held out.")
@click.option("--trials", default=0, metavar="N", help="How many candidates it was chosen among.")
@file_option("--baseline", help="The policy that the baseline's scores are of.")
@click.option(
    "--anchor-regression",
    default=0.0,
    metavar="NUMBER",
    help="For ruflo's rule: the loss on a fixed set of tasks. Above 0 rejects.",
)
@corpus_version_option
@click.option("--maintenance", is_flag=True, help="Ask for no gain, only for no harm.")
@click.option(
    "--waive", multiple=True, metavar="METRIC", help="Report this metric, and do not judge it."
)
@click.option("--reason", metavar="TEXT", help="Why it is waived. The receipt keeps it.")
@_receipt_options
def evaluate(
    call: Call,
    candidate: str,
    baseline: str | None,
    scores: str | None,
    baseline_scores: str | None,
    candidate_scores: str | None,
    tasks: str | None,
    scorer: str | None,
    tuning_tasks: str | None,
    gates: tuple[str, ...],
    meta: tuple[str, ...],
    out: str | None,
    **given: Any,
) -> Reply:
    """Compare a candidate with the champion, and register the receipt. Promotes nothing."""
    from ..evaluation.given import EvaluationInput

    sources = [[scores], [baseline_scores, candidate_scores], [tasks, scorer]]
    chosen = [source for source in sources if any(source)]
    if len(chosen) != 1 or not all(chosen[0]):
        raise click.UsageError(
            "Give --scores, or --baseline-scores with --candidate-scores, or --tasks with --scorer."
        )
    flywheel, score_file = call.open(), scores or baseline_scores
    layout = take_layout(given)
    given.update(take_scorer_options(given))
    if tuning_tasks:
        given["selection_task_ids"] = read_task_ids(tuning_tasks, layout)
    if tasks:
        given["group_column"] = layout.pop("group_column", None)
    scored: Any = score_table(score_file, candidate_scores, layout) if score_file else None
    if out:
        check_receipt_file(out)
    with (
        unwinding_on_signals(),
        advice_when_stopped(scorer is not None),
        saving_a_stranded_receipt(out),
        progress_bar("Scoring") as progress,
    ):
        result = flywheel.evaluate_flywheel_candidate(
            EvaluationInput(
                candidate=read_policy(candidate),
                baseline=read_policy(baseline) if baseline else None,
                scores=scored,
                tasks=read_task_file(tasks, layout) if tasks else None,
                scorer=frame.split_command(scorer) if scorer else None,
                gates=read_gates(gates),
                meta=_meta(meta),
                progress=progress,
                **given,
            )
        )
    _write_out(flywheel, result, out)
    return Reply(result, evaluation_lines(result, calls_row(result.scorer_calls, given)))


@command("hotfix", 'hotfix --candidate fix.json --reason "the prompt leaks a name"', writes=True)
@file_option("--candidate", required=True, help="The policy that cannot wait.")
@click.option("--reason", required=True, metavar="TEXT", help="Why. The receipt keeps it.")
@file_option("--baseline", help="The policy that it replaces. By default, the champion.")
@_receipt_options
def hotfix(
    call: Call,
    candidate: str,
    baseline: str | None,
    gates: tuple[str, ...],
    meta: tuple[str, ...],
    out: str | None,
    **given: Any,
) -> Reply:
    """Register a receipt that says "not evaluated". Promotes nothing."""
    flywheel = call.open()
    if out:
        check_receipt_file(out)
    with saving_a_stranded_receipt(out):
        result = flywheel.hotfix(
            read_policy(candidate),
            baseline=read_policy(baseline) if baseline else None,
            gates=read_gates(gates),
            meta=_meta(meta),
            **given,
        )
    _write_out(flywheel, result, out)
    return Reply(result, evaluation_lines(result, []))


def _write_out(flywheel: Flywheel, result: EvaluationReceipt, out: str | None) -> None:
    if out:
        journal = Layout(flywheel.project_root, flywheel.name).journal
        write_receipt_file(out, canonical(result.receipt), journal)


def read_gates(given: tuple[str, ...]) -> dict[str, bool]:
    """Read each `--gate NAME=true|false`."""
    gates: dict[str, bool] = {}
    for text in given:
        name, _, word = text.rpartition("=")
        passed = {"true": True, "pass": True, "false": False, "fail": False}.get(word.lower())
        if not name or passed is None or name in gates:
            reason = f"--gate {text!r}: give each gate once, as NAME=true or NAME=false."
            raise BadInput("invalid_argument", reason)
        gates[name] = passed
    return gates


def _meta(given: tuple[str, ...]) -> dict[str, str]:
    meta = {name: value for name, _, value in (text.partition("=") for text in given)}
    if len(meta) < len(given):
        raise BadInput("invalid_argument", "Give each name in --meta once.")
    return meta


def evaluation_lines(result: EvaluationReceipt, more_rows: list[tuple[str, str]]) -> Iterator[str]:
    """Render an evaluation: its verdicts, and how to promote it or why that cannot be done."""
    yield from verdict_lines(result.receipt, result.report, more_rows)
    yield from (caution.line for caution in result.cautions)
    if result.promotable:
        yield f"To promote it: {Command('promote {} --confirm', short(result.receipt_id))}"
    for term in result.failures:
        yield f"Not promotable ({term.code}): {term.reason}"
