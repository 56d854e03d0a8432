"""What a caller gives an evaluation, and the checks of it that hold in every store."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, NamedTuple

from msgspec import Meta

from .. import limits
from ..common.canonical import content_id
from ..common.task_ids import hashed_task_id, is_hashed
from ..common.times import LAST_MS
from ..common.values import Json, JsonObject
from ..core.state import Summary
from ..errors import BadInput
from ..inputs.arguments import checked_label, checked_text, require
from ..inputs.key_sources import KeySource
from ..receipts.exact_policy import encode_policy, is_named_by
from ..receipts.ruflo import gate as ruflo
from ..receipts.ruflo.model import Proposer
from .cells import to_task_id
from .scorers.options import ScorerOptions
from .tables import OnMerge

if TYPE_CHECKING:
    from .scorers.kept import KeptScores

DEFAULT_POLICY_SCHEMA = "ruflo-flywheel.policy/v1"

# Takes the group of each task that a scorer is about to be given, by ID. It may raise BadInput.
PlanCheck = Callable[[Mapping[str, str | None]], None]


class EvaluationInput(ScorerOptions, frozen=True, kw_only=True):
    """A candidate, and either `scores`, or `tasks` and a `scorer`."""

    candidate: Mapping[str, Json]
    """The policy to try, such as `read_policy(path)` gives for a file or a folder."""
    scores: Iterable[Json] | None = None
    """Triples such as `PairedScore`, mappings with those names, a mapping of columns, a data frame,
    or a file as `ScoreTable(path)` or `read_scores(path)`."""
    tasks: Mapping[str, Json] | Iterable[Json] | None = None
    """Instead of `scores`: the held-out tasks for the `scorer`, as from `read_tasks(path)`."""
    private_key: KeySource | None = None
    """Signs the receipt. By default RUFLO_FLYWHEEL_SIGNING_KEY, or else the key that `create`
    made."""
    sign: bool = True
    """False leaves the receipt unsigned, so it cannot be promoted."""
    baseline: Mapping[str, Json] | None = None
    """The policy that the baseline's scores are of, by default the champion. Give it if the store
    serves none, or to say that scores which look stale are the champion's."""
    gates: Mapping[Annotated[str, Meta(min_length=1), "a name"], bool] = {}
    """Your own checks, by name. They rest on the signer's word, or on the attestor's."""
    attestor: str | None = None
    """Who vouches for the gates."""
    anchor_regression: Annotated[float, Meta(ge=-1e20, le=1e20), "a number"] = 0.0
    """Only for ruflo's rule: how much worse the candidate did on fixed tasks. Above 0 rejects
    it."""
    selection_task_ids: Sequence[str | int] = ()
    """The tasks that chose the candidate. None of them may be held out."""
    corpus_version: str | None = None
    """A name for this set of tasks, which tells it from another with the same IDs."""
    expires_in_s: Annotated[float, Meta(ge=1e-3, le=LAST_MS), "a time above 0"] | None = None
    """How long the receipt lasts. By default, as long as the criteria say, or a day."""
    iterations: Annotated[int, Meta(ge=100), "a whole number, 100 or more"] = ruflo.ITERATIONS
    """The resamples that ruflo's rule takes."""
    maintenance: bool = False
    """Asks for no gain. The guardrails and gates must hold, and no goal may be shown worse."""
    group_column: str | None = None
    """The field of each task that names its group. For scores, `ScoreTable` takes it."""
    stop_early: bool = False
    """Stops calling the scorer once no goal is likely to pass. The receipt is then rejected, and
    spends its test."""
    trials: Annotated[int, Meta(ge=0, le=10**15), "a whole number, 0 or more"] = 0
    """How many trials the candidate was chosen among. The receipt records it."""
    label: str | None = None
    """A name for the candidate, which the receipt keeps."""
    meta: Mapping[str, str | int] = {}
    """Notes such as `{"commit": "3f2a", "trial": 17}`, which the receipt keeps as text."""
    proposer: Proposer = "local"
    """Which of ruflo's proposers found the candidate."""
    proposer_substitution: str | None = None
    """Why that proposer stood in for another. The store or the promotion must allow this."""
    waive: str | Sequence[str] = ()
    """One metric or several to report and not judge."""
    reason: str | None = None
    """Why they are waived."""

    def __repr__(self) -> str:
        return "EvaluationInput(...)"  # It may hold a private key.


class HotfixInput(EvaluationInput, frozen=True, kw_only=True):
    """A candidate that is to have a receipt with no scores. Only `Flywheel.hotfix` makes one."""


class Evaluation(NamedTuple):
    """All that a kind of evidence is given to make a receipt from."""

    given: EvaluationInput
    state: Summary  # From before the scoring, so a promotion meanwhile makes the receipt stale.
    clock: Callable[[], int]
    new_id: Callable[[int], str]
    kept: "KeptScores | None" = None
    files: Mapping[str, str] = {}  # The digests of those that the candidate names.
    check_plan: PlanCheck | None = None
    on_merge: OnMerge | None = None


def check_options(given: EvaluationInput) -> None:
    """Raise BadInput for an option that contradicts another."""
    require(
        (isinstance(given, HotfixInput) or (given.scores is None) != (given.tasks is None))
        and (given.tasks is None) == (given.scorer is None),
        "Give either scores, or tasks and a scorer.",
    )
    require(
        not any(isinstance(rows, str) for rows in (given.scores, given.tasks)),
        "Give a file of scores as ScoreTable(path), and one of tasks as read_tasks(path).",
    )
    require(
        given.group_column is None or given.tasks is not None,
        "group_column is for tasks. For scores, give ScoreTable(path, group_column=NAME).",
    )
    require(
        not given.stop_early or given.scorer is not None,
        "Stopping early needs a scorer. Leave it out when you give scores.",
    )
    checked_label(given.label)
    meta_of(given)


def meta_of(given: EvaluationInput) -> dict[str, str]:
    """Return the notes for the receipt as text, or raise BadInput."""
    limits.enforce(len(given.meta), limits.META_ITEMS, "items", "The meta")
    pairs = [(name.strip(), str(value).strip()) for name, value in given.meta.items()]
    require(all(map(all, pairs)), "Each item of meta needs a name and a value, as in commit=3f2a.")
    require(len(dict(pairs)) == len(pairs), "Give each name in meta once.")
    longest = limits.LABEL_CHARACTERS
    return {checked_text(name, "meta", longest): checked_text(text, "meta") for name, text in pairs}


def baseline_of(given: EvaluationInput, state: Summary) -> tuple[str, JsonObject | None]:
    """Return the ID of the policy to compare with, and the policy itself if it is known."""
    champion_ref = state.active.active_champion_ref
    if given.baseline is None:
        return champion_ref or content_id({}), state.serving.params if state.serving else None
    policy = encode_policy(given.baseline, "The baseline")
    if not champion_ref or not is_named_by(champion_ref, policy.params):
        return policy.policy_id, policy.params
    if state.serving and state.serving.params is not None and state.serving.rules_version == 1:
        return champion_ref, state.serving.params  # Rules 1 rounded and sorted the user's own.
    return champion_ref, policy.params


def to_score_against(baseline: JsonObject | None) -> JsonObject:
    """Return the baseline for a scorer, which cannot run without one."""
    if baseline is None:
        raise BadInput(
            "no_baseline",
            "The store serves no policy to compare with. Give the current one as --baseline FILE.",
        )
    return baseline


def states_baseline(given: EvaluationInput) -> bool:
    """Say whether the caller gave scores, and also said which policy the baseline's are of."""
    return given.scorer is None and given.baseline is not None


def selection_of(given: EvaluationInput, held_out: Iterable[str] = ()) -> list[str]:
    """List the tasks that the candidate was chosen on. Beside hashed IDs, these are hashed too."""
    selection = [to_task_id(task, "selection_task_ids") for task in given.selection_task_ids]
    task_ids = set(held_out) if selection else set()
    if not any(map(is_hashed, task_ids)):
        return selection
    return [task if task in task_ids else hashed_task_id(task) for task in selection]


def expiry_ms(given: EvaluationInput, now_ms: int, default_s: float | None = None) -> int:
    """Return when a receipt that is made now expires."""
    lifetime_s = given.expires_in_s or default_s or limits.EXPIRES_IN_S
    return min(LAST_MS, now_ms + round(lifetime_s * 1000))
