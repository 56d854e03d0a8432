"""The tools. The project, keys, trust and scorer are fixed here, and no tool takes a path."""

import json
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, NamedTuple, Self

from pydantic import Field, StrictBool, StrictInt

from ..common.types import Strict
from ..common.values import JsonObject
from ..display.diff import Change
from ..display.events import History
from ..errors import BadInput
from ..evaluation.given import EvaluationInput
from ..evaluation.scorers.options import ScorerOptions, check_scorer_options
from ..evaluation.tasks import read_tasks
from ..evidence.kinds import admit_receipt
from ..flywheel import Flywheel
from ..inputs.door import admitted
from ..inputs.key_sources import read_public_keys, read_signing_key
from ..operations.promotion.receipt_files import saving_a_stranded_receipt
from ..results import (
    EvaluationReceipt,
    MaterializationResult,
    ReceiptSummary,
    RecoveryResult,
    Registration,
    Status,
)
from ..review.forms import Review
from ..suggestions import Command, about_store
from .progress import Progress
from .promotion import offer_promotion
from .typed import TypedServer, hints

_INSTRUCTIONS = (
    "The promotion authority of one project. A promotion changes the policy that is served. "
    "Use dry_run first, and promote only when the person has asked for it."
)
_NO_WAIVERS = (
    "The receipt is a hotfix or has a waiver, and this server takes neither. The person can "
    "register it on the command line."
)
_FOR_THE_OPERATOR = ("evidence_left_out", "tasks_reused", "other_policy", "repeated_task")
_NO_SUCH_OPTION = (
    "This tool has no such option. Have the person start this server with --name, --group-column "
    "or --corpus-version, or evaluate on the command line."
)


class Scoring(NamedTuple):
    """What the operator fixed for the tool `evaluate`. `options` are those of ScorerOptions."""

    tasks: dict[str, JsonObject]
    command: Sequence[str]
    private_key: bytes
    options: Mapping[str, Any] = {}
    group_column: str | None = None
    corpus_version: str | None = None

    @classmethod
    def load(
        cls,
        tasks: str,
        command: Sequence[str],
        private_key: str,
        group_column: str | None = None,
        corpus_version: str | None = None,
        **options: Any,
    ) -> Self:
        """Read the files and check the options, so that a mistake shows when the server starts."""
        given = ScorerOptions(scorer=command, **options)
        check_scorer_options(admitted(given, ScorerOptions, "options"))
        key = read_signing_key(private_key).to_pem()
        return cls(read_tasks(tasks), command, key, options, group_column, corpus_version)


class Receipts(Strict, frozen=True):
    """A list of receipts, as an object, which a tool's result must be."""

    receipts: list[ReceiptSummary]


class Changes(Strict, frozen=True):
    """The answer of the tool `diff`."""

    changes: list[Change]


Limit = Annotated[int, Field(ge=0, le=1000, description="How many of the newest to give")]
Reference = Annotated[
    StrictInt | str, Field(description="An epoch's number, or a receipt's ID or the start of it")
]


def build_server(
    flywheel: Flywheel,
    *,
    public_keys: Sequence[str] = (),
    require_elicitation: bool = False,
    scoring: Scoring | None = None,
) -> TypedServer:
    """Make the server, with `evaluate` only if the operator has given a scorer."""
    server, keys = TypedServer(_INSTRUCTIONS), read_public_keys(public_keys)
    reads, repairs = hints(writes=False), hints(writes=True, destructive=True)

    @server.offer(reads)
    def status() -> Status:
        """What is committed and served, the evidence budget, and recent promotable receipts."""
        return flywheel.status()

    @server.offer(reads)
    def history(limit: Limit = 20) -> History:
        """The newest events and ledger commits, oldest first. An actor is the writer's word."""
        return flywheel.history(limit)

    @server.offer(reads)
    def receipts(limit: Limit = 20) -> Receipts:
        """The newest receipts and what has become of them."""
        return Receipts(flywheel.receipts(limit))

    @server.offer(reads)
    def show(reference: Reference) -> Review:
        """Review a receipt or an epoch: the change to the policy, each metric with its interval
        and verdict, the tasks that got worst, and why it can or cannot be promoted.
        """
        return flywheel.review(reference, public_keys=keys)

    @server.offer(reads)
    def diff(before: Reference, after: Reference) -> Changes:
        """How the policies of two epochs or receipts differ."""
        return Changes(flywheel.diff(before, after))

    @server.offer(hints(writes=True))
    def register(receipt: dict[str, Any]) -> Registration:
        """Verify a receipt that was made elsewhere, and keep it. Promotes nothing."""
        data = json.dumps(receipt).encode()
        if admit_receipt(data, "The receipt").evidence.waiver:
            raise BadInput("waiver_not_allowed", _NO_WAIVERS)
        return flywheel.register_receipt(data)

    @server.offer(repairs)
    def materialize() -> MaterializationResult:
        """Switch the pointer to the committed epoch, setting aside one that is not ours."""
        return flywheel.materialize_serving_epoch()

    @server.offer(repairs)
    def recover() -> RecoveryResult:
        """Check the whole journal, settle what a dead writer left, and serve."""
        return flywheel.recover_promotion_state()

    offer_promotion(server, flywheel, keys, require_elicitation)
    if scoring:

        @server.offer(hints(writes=True, repeatable=False))
        def evaluate(
            progress: Progress, candidate: dict[str, Any], maintenance: StrictBool = False
        ) -> EvaluationReceipt:
            """Run the operator's scorer on a candidate and the champion. Promotes nothing.

            Under criteria each call spends one of the champion's tests, and so raises the bar for
            the next. A `maintenance` change needs no gain, if the criteria allow such changes.
            """
            tasks, scorer, key, options, group_column, corpus_version = scoring
            given = EvaluationInput(
                candidate=candidate,
                tasks=tasks,
                scorer=scorer,
                private_key=key,
                maintenance=maintenance,
                group_column=group_column,
                corpus_version=corpus_version,
                progress=progress,
                **options,
            )
            with about_store(flywheel.project_root, flywheel.name), saving_a_stranded_receipt():
                try:
                    return flywheel.evaluate_flywheel_candidate(given)
                except BadInput as error:
                    if error.code == "missing_gate":  # Its advice is an option that no tool has.
                        raise BadInput(error.code, _no_gates()) from None
                    if error.code in _FOR_THE_OPERATOR:
                        raise BadInput(error.code, f"{error.reason} {_NO_SUCH_OPTION}") from None
                    raise

    return server


def _no_gates() -> str:
    return (
        "The criteria require gates, which this tool cannot report. Have the person run "
        f"`{Command('evaluate')}` with --gate NAME=true|false for each of the `requiredGates` that "
        "`status` lists. If that is in another copy of the store, give its receipt to `register`."
    )
