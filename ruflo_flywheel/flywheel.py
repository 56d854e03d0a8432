"""The entry class. Each method documents one operation, and hands it to `operations`."""

import copy
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import datetime
from pathlib import Path
from types import FunctionType
from typing import TYPE_CHECKING, Any, Literal, Self

from . import limits
from .common.canonical import canonical
from .common.values import Json, JsonObject
from .core.records import Commit
from .core.requests import Allowances
from .core.state import Permissions
from .errors import BadInput
from .inputs.arguments import actor_name, checked, checked_text, require
from .inputs.door import checks_methods
from .inputs.files import FilePath
from .inputs.key_sources import KeySource, read_public_keys
from .operations.opening import require_store
from .operations.project import Project
from .operations.queries import listings
from .receipts.criteria.model import Criteria
from .receipts.criteria.receipt import CriteriaReceipt
from .receipts.measurements import TaskScores
from .receipts.ruflo.model import Receipt
from .refusals import log_refusal, told_by_caller
from .results import (
    AdoptionResult,
    ApprovalResult,
    Diagnosis,
    EvaluationReceipt,
    Explanation,
    Keys,
    MaterializationResult,
    OrderResult,
    Outcome,
    PolicySummary,
    PromotionResult,
    ReceiptSummary,
    RecoveryResult,
    Registration,
    Replay,
    ServedPolicy,
    Status,
)
from .ruflo.neighbour import Ruflo
from .storage.host import SYSTEM, Host
from .storage.layout import Layout
from .suggestions import about_store

# Most methods import their own operation, since start-up is most of a command's time.
if TYPE_CHECKING:
    from .audit.listing import JournalLine
    from .audit.report import AuditReport
    from .audit.verdict import AuditOptions
    from .certificates.answers import Certification
    from .display.diff import Change
    from .display.events import History
    from .evaluation.criteria_files import CriteriaSource
    from .evaluation.given import EvaluationInput
    from .review.forms import Review
    from .search.searching import Search


# A receipt's ID, a unique start of it, or a result that has it.
ReceiptRef = str | EvaluationReceipt | Registration | ReceiptSummary


def _id_of(receipt: ReceiptRef) -> str:
    return receipt if isinstance(receipt, str) else receipt.receipt_id


def _epoch_or_id(reference: int | ReceiptRef) -> int | str:
    return reference if isinstance(reference, int) else _id_of(reference)


def _criteria_asked(
    goal: str | Iterable[str], criteria: "CriteriaSource | None"
) -> "tuple[CriteriaSource | None, bool]":
    """Return the criteria that a caller gave in either way, and whether they are just goals."""
    from .evaluation.criteria_files import criteria_for_goals

    goals = [goal] if isinstance(goal, str) else [*goal]
    require(not goals or criteria is None, "Give a goal or criteria, not both.")
    return criteria_for_goals(goals) if goals else criteria, bool(goals)


def _subject(reference: int | ReceiptRef | None, at: datetime | None) -> int | str | datetime:
    if reference is None and at is not None:
        return at
    if reference is None or at is not None:
        raise BadInput("invalid_argument", "Give an epoch, a receipt or a time, and only one.")
    return _epoch_or_id(reference)


# All that a bare journal, or a store under pinned keys, may be asked.
_QUERIES = {"status", "history", "receipts", "criteria", "keys", "head", "show", "review"}
_QUERIES |= {"task_scores", "diff", "journal", "replay", "audit", "certify", "pinned"}


def _speaks_for_its_store(kind: "type[Flywheel]") -> "type[Flywheel]":
    """Decorate the class, so that refusals are logged, and suggestions act on its store."""

    def wrap(method: Callable[..., object]) -> Callable[..., object]:
        @functools.wraps(method)
        def call(self: "Flywheel", /, *given: object, **named: object) -> object:
            journal = self._project.bare_journal
            if (journal or self._project.pins) and method.__name__ not in _QUERIES:
                reason = f"This handle only reads a journal. For {method.__name__}, use `open`."
                raise BadInput("invalid_argument", reason)
            with about_store(self.project_root, self.name, journal), told_by_caller():
                result = method(self, *given, **named)
            is_asked_for = not named.get("dry_run")
            if isinstance(result, Outcome | EvaluationReceipt) and is_asked_for and not result:
                log_refusal(result.code, result.reason)
            return result

        return call

    for name, member in list(vars(kind).items()):
        if isinstance(member, FunctionType) and not name.startswith("_"):
            setattr(kind, name, wrap(member))
    return kind


@_speaks_for_its_store
@checks_methods
class Flywheel:
    """One project's promotion authority. Any number of threads and processes may share it.

    Get one from `create`, `open` or `clone`. A refusal is a result that is false in an
    `if`, and is logged as a warning. Any method may raise BadInput for an argument that cannot be
    used, StoreDamaged for a store that cannot be believed, and StorageFailed or StoreBusy, after
    which a repeat is safe.

    An order is an operator's signed decision. It raises Refused without `confirmation=True`. The
    journal keeps its `reason` and its `actor`, who is by default the user's login.
    """

    def __init__(
        self,
        project_root: FilePath,
        ledger_key: KeySource | None,
        lock_timeout_s: float,
        host: Host,
        name: str | None = None,
    ) -> None:
        self._project = Project(project_root, ledger_key, lock_timeout_s, host, name, Ruflo)

    @property
    def project_root(self) -> Path:
        """The project's folder, as an absolute path."""
        return self._project.layout.root

    @property
    def name(self) -> str | None:
        """The policy's name, or None for the project's unnamed policy."""
        return self._project.layout.name

    # Getting a store.

    @classmethod
    def open(
        cls,
        project_root: FilePath,
        *,
        name: str | None = None,
        ledger_key: KeySource | None = None,
        lock_timeout_s: float = limits.LOCK_TIMEOUT_S,
        host: Host = SYSTEM,
    ) -> Self:
        """Open the store in `project_root`, or raise BadInput. There is nothing to close.

        `name` chooses among a project's policies. `ledger_key` is a path or the key's text. It is
        needed only if the key is neither in the user's config folder nor in
        RUFLO_FLYWHEEL_LEDGER_KEY.
        """
        flywheel = cls(project_root, ledger_key, lock_timeout_s, host, name)
        with about_store(project_root, name):
            require_store(flywheel._project)
        return flywheel

    @classmethod
    def open_journal(
        cls,
        path: FilePath,
        *,
        ledger_public_keys: Iterable[KeySource] = (),
        ledger_key: KeySource | None = None,
        host: Host = SYSTEM,
    ) -> Self:
        """Open a bare journal file, as an auditor gets it. The handle answers queries only.

        `ledger_public_keys` has the first ledger key, and any that replaced a lost one. If the key
        is neither pinned nor this user's own, a query logs a warning and an audit is not valid.
        """
        from .operations.queries.read_only import use_bare_journal

        flywheel = cls(Path(path).parent, ledger_key, 0, host)
        use_bare_journal(flywheel._project, path, read_public_keys(ledger_public_keys))
        return flywheel

    def pinned(self, ledger_public_keys: Iterable[KeySource]) -> Self:
        """Return a handle that answers queries only, from a history that these keys vouch for.

        It replays the whole journal once, and raises StoreDamaged for any other history.
        """
        from .operations.queries.read_only import pinned

        handle = copy.copy(self)
        handle._project = pinned(self._project, read_public_keys(ledger_public_keys))
        return handle

    @classmethod
    def create(
        cls,
        project_root: FilePath,
        *,
        name: str | None = None,
        policy: Mapping[str, Json] | None = None,
        goal: str | Iterable[str] = (),
        exist_ok: bool = False,
        trust: Iterable[KeySource] = (),
        criteria: FilePath | Mapping[str, Json] | Criteria | None = None,
        rule: Literal["ruflo"] | None = None,
        one_call_trust: bool | None = None,
        drift_rollback: bool | None = None,
        champion_ref: str | None = None,
        gate_version: str | None = None,
        policy_schema_version: str | None = None,
        safety_envelope_ref: str | None = None,
        remote: str | None = None,
        ledger_key: KeySource | None = None,
        lock_timeout_s: float = limits.LOCK_TIMEOUT_S,
        host: Host = SYSTEM,
    ) -> Self:
        """Make a store that serves `policy` as epoch 0, and its ledger key if there is none.

        `goal` names the metrics to improve, such as "accuracy" or "latency:lower". For more, give
        `criteria`, as a file or a mapping. With neither, the goal is "score". `rule="ruflo"` asks
        for ruflo's rule instead, and so does a gate, an envelope's ID, or having no policy.

        `trust` lists the public keys whose receipts count. With a policy, no `trust` and no
        approvals, a signer's key is made and trusted, and this user's evaluations sign with it.
        The first promotion adopts whichever of champion, gate, schema and envelope is not given.

        Raises BadInput if there is a store, unless `exist_ok` and it has this goal or criteria.

        `one_call_trust` and `drift_rollback` are the store's Permissions. None is the default,
        which allows the first and forbids the second.

        `remote` is a URL, as for `add_remote`.
        """
        from .operations.orders.giving import checked_settings
        from .operations.setup import create

        flywheel = cls(project_root, ledger_key, lock_timeout_s, host, name)
        settings = checked_settings(gate_version, policy_schema_version, safety_envelope_ref)
        permissions = Permissions(one_call_trust is not False, bool(drift_rollback))
        project, (asked, only_goals) = flywheel._project, _criteria_asked(goal, criteria)
        require(not rule or asked is None, "ruflo's rule takes no goal and no criteria.")
        held = asked if rule or asked is not None else create.default_criteria(policy, settings)
        with about_store(project_root, name):
            try:
                create.create(
                    project, policy, champion_ref, settings, trust, held, permissions, remote
                )
            except BadInput as error:
                if not (exist_ok and error.code == "store_exists"):
                    raise
                require_store(project)
                create.carry_on(project, asked, only_goals=only_goals, ruflos_rule=bool(rule))
                if remote is not None:
                    create.require_remote(project, remote)
        return flywheel

    @classmethod
    def clone(
        cls,
        url: str,
        project_root: FilePath,
        *,
        name: str | None = None,
        ledger_public_keys: Iterable[KeySource] = (),
        ledger_key: KeySource | None = None,
        lock_timeout_s: float = limits.LOCK_TIMEOUT_S,
        host: Host = SYSTEM,
    ) -> Self:
        """Fetch and verify the store at a remote, and serve its champion in `project_root`.

        `ledger_public_keys` has the store's first ledger key, and any that replaced a lost one.
        """
        from .operations.setup.remotes import clone

        flywheel = cls(project_root, ledger_key, lock_timeout_s, host, name)
        with about_store(project_root, name):
            clone(flywheel._project, url, ledger_public_keys)
        return flywheel

    @classmethod
    def import_ruflo(
        cls,
        project_root: FilePath,
        *,
        trust: Iterable[KeySource] = (),
        ledger_key: KeySource | None = None,
        lock_timeout_s: float = limits.LOCK_TIMEOUT_S,
        host: Host = SYSTEM,
    ) -> Self:
        """Make a store from ruflo's own, whose files stay as they are. Repeating this is safe."""
        from .ruflo.stores import import_ruflo

        flywheel = cls(project_root, ledger_key, lock_timeout_s, host)
        with about_store(project_root, None):
            import_ruflo(flywheel._project, trust)
        return flywheel

    @classmethod
    def adopt_ruflo(
        cls,
        project_root: FilePath,
        *,
        goal: str | Iterable[str] = (),
        criteria: FilePath | Mapping[str, Json] | Criteria | None = None,
        trust: Iterable[KeySource] = (),
        drift_rollback: bool | None = None,
        dry_run: bool = False,
        ledger_key: KeySource | None = None,
        lock_timeout_s: float = limits.LOCK_TIMEOUT_S,
        host: Host = SYSTEM,
    ) -> AdoptionResult:
        """Take over a ruflo project, and say what that changed. Repeating this is safe.

        With `goal="score"` or `criteria`, they judge candidates in place of ruflo's rule.

        Only trusted keys count, even for one call. Without `trust`, a signer's key is made, and
        the notes name it. `drift_rollback` says whether ruflo's daemon may roll back a champion,
        and None leaves that as it is.
        """
        from .ruflo.adoption import Wishes, adopt

        project = cls(project_root, ledger_key, lock_timeout_s, host)._project
        with about_store(project_root, None):
            asked, only_goals = _criteria_asked(goal, criteria)
            wishes = Wishes(read_public_keys(trust), drift_rollback, asked, only_goals)
            return adopt(project, wishes, dry_run=dry_run)

    @classmethod
    def undo_adoption(
        cls,
        project_root: FilePath,
        *,
        confirmation: bool = False,
        dry_run: bool = False,
        lock_timeout_s: float = limits.LOCK_TIMEOUT_S,
        host: Host = SYSTEM,
    ) -> AdoptionResult:
        """Hand a project back to ruflo, with its history and its champion. Safe to repeat."""
        from .ruflo.undo_adoption import undo_adoption

        project = cls(project_root, None, lock_timeout_s, host)._project
        with about_store(project_root, None):
            return undo_adoption(project, confirmation, dry_run=dry_run)

    # The main job.

    def evaluate(
        self,
        candidate: Mapping[str, Json],
        *,
        tasks: Mapping[str, Json] | Iterable[Json] | None = None,
        scorer: Any = None,
        scores: Iterable[Json] | None = None,
        **options: Any,
    ) -> EvaluationReceipt:
        """Compare a candidate with the champion, on `tasks` with a `scorer`, or by their `scores`.

        The result is true if it can be promoted now. `options` are EvaluationInput's other fields.
        """
        from .evaluation.given import EvaluationInput

        unknown = sorted(options.keys() - EvaluationInput.__struct_fields__)
        require(not unknown, f"evaluate has no option called {', '.join(unknown):.200}.")
        given: dict[str, Any] = {
            "candidate": candidate,
            "tasks": tasks,
            "scorer": scorer,
            "scores": scores,
        }
        return self.evaluate_flywheel_candidate(EvaluationInput(**given, **options))

    def search(
        self, tasks: Mapping[str, Json] | Iterable[Json], scorer: Any, **options: Any
    ) -> "Search":
        """Begin a search, which tries candidates on some `tasks` and confirms the best on the rest.

        `options` are those of `evaluate`, and `gates` may also be a function of a policy. What the
        tasks can show is logged before any call.
        """
        from .search.searching import Search

        evaluate = self.evaluate_flywheel_candidate
        return Search(self._project, evaluate, tasks, options | {"scorer": scorer})

    def hotfix(
        self, candidate: Mapping[str, Json], *, reason: str, **options: Any
    ) -> EvaluationReceipt:
        """Make a receipt that says "not evaluated", if the criteria allow waivers.

        It spends no test, and is promoted like any other. `options` are those of `evaluate` that
        need no scores: private_key, sign, baseline, gates, attestor, expires_in_s, label and meta.
        """
        from .evaluation.waivers import hotfix_input
        from .operations.promotion.evaluate import evaluate_candidate

        return evaluate_candidate(self._project, hotfix_input(candidate, reason, options))

    def promote(
        self, result: ReceiptRef, *, confirmation: bool = False, **options: Any
    ) -> PromotionResult:
        """Make an evaluated candidate the champion. Handing over a result confirms it.

        An ID needs `confirmation=True`. `options` are those of `promote_flywheel_candidate`.
        """
        confirmation = confirmation if isinstance(result, str) else True
        return self.promote_flywheel_candidate(result, confirmation, **options)

    def served(self, ledger_public_key: KeySource | None = None) -> ServedPolicy:
        """Read the policy that is served now, as `read_served_policy` does."""
        from .serving.reading import read_served_policy

        root, host = self.project_root, self._project.host
        return read_served_policy(
            root, name=self.name, ledger_public_key=ledger_public_key, host=host
        )

    # The four interfaces of ADR-322A, and registration.

    def evaluate_flywheel_candidate(self, input: "EvaluationInput") -> EvaluationReceipt:
        """Score a candidate against the champion, and register the receipt. Promotes nothing.

        Raises ScorerFailed if the scorer does.
        """
        from .operations.promotion.evaluate import evaluate_candidate

        return evaluate_candidate(self._project, input)

    def register_receipt(
        self, data: bytes | str | Receipt | CriteriaReceipt, source: str = "The receipt"
    ) -> Registration:
        """Verify a receipt made elsewhere, and keep it. `source` names it in an InvalidReceipt."""
        return self.register_receipts({source: data})[0]

    def register_receipts(
        self, receipts: Mapping[str, bytes | str | Receipt | CriteriaReceipt]
    ) -> list[Registration]:
        """Register several receipts, by name. If one does not verify, none is kept."""
        from .operations.promotion import register

        texts = {n: r if isinstance(r, bytes | str) else canonical(r) for n, r in receipts.items()}
        return register.register_receipts(self._project, texts)

    def approve(
        self, receipt_id: ReceiptRef, private_key: KeySource, *, actor: str | None = None
    ) -> ApprovalResult:
        """Record a trusted approver's signed approval. Needs no ledger key, and promotes nothing.

        `actor` is the name to show beside the key. Repeating this is safe.
        """
        from .operations.promotion.approve import approve

        return approve(self._project, _id_of(receipt_id), private_key, actor_name(actor))

    def promote_flywheel_candidate(
        self,
        receipt_id: ReceiptRef,
        confirmation: bool = False,
        *,
        dry_run: bool = False,
        public_keys: Iterable[KeySource] = (),
        allow_substitutions: Iterable[str] = (),
        allow_attestors: Iterable[str] = (),
        allow_aggregate_evidence: bool = False,
        accept_changed_files: bool = False,
        actor: str | None = None,
        reason: str | None = None,
    ) -> PromotionResult:
        """Make a receipt's candidate the champion, and serve it. Repeating this is safe.

        A dry run needs no confirmation and writes nothing. The keys and allowances hold for this
        call only. `accept_changed_files` serves a policy though a file that it names has changed.
        The journal records all of these, and any `reason`.
        """
        from .operations.changed_files import FileCheck
        from .operations.promotion import promote

        allowances = checked(
            Allowances(
                read_public_keys(public_keys),
                tuple(allow_substitutions),
                tuple(allow_attestors),
                allow_aggregate_evidence,
            )
        )
        actor = actor_name(actor)
        reason = None if reason is None else checked_text(reason, "reason")
        files = FileCheck(self.project_root, accept=accept_changed_files)
        if dry_run:
            return promote.rehearse_promotion(self._project, _id_of(receipt_id), allowances, files)
        return promote.promote(
            self._project, _id_of(receipt_id), allowances, actor, reason, confirmation, files
        )

    def materialize_serving_epoch(self, serving_epoch: int | None = None) -> MaterializationResult:
        """Serve the committed epoch, if serving has fallen behind. Any other epoch is refused."""
        from .operations.upkeep import recover

        return recover.materialize(self._project, serving_epoch)

    def recover_promotion_state(self) -> RecoveryResult:
        """Check the whole journal, settle any interrupted write, and serve. Needs no key."""
        from .operations.upkeep import recover

        return recover.recover(self._project)

    # Queries. They take no lock, write nothing, and work on read-only media. With a remote, they
    # first try to fetch what is new, and never write there.

    def status(self) -> Status:
        """Say what is committed, served and pending, and what to run if something is off."""
        from .operations.queries.status import status

        return self._project.store.read(lambda survey: status(self._project, survey))

    def history(self, limit: int | None = None) -> "History":
        """List the signed transactions and the ledger's commits, or the newest `limit` of each."""
        from .operations.queries.history import history_of

        store = self._project.store
        return store.read(lambda survey: history_of(store.journal, survey.history, limit))

    def receipts(self, limit: int | None = None) -> list[ReceiptSummary]:
        """List every receipt, or the `limit` registered last, in the order of their issue."""
        return self._project.store.read(lambda survey: listings.receipts(survey.history, limit))

    def criteria(self) -> Criteria | None:
        """Return the store's criteria, or None if it has ruflo's rule. They can be given back."""
        return self._project.store.read(lambda survey: listings.criteria(survey.state))

    def keys(self) -> Keys:
        """Return the ledger key, where it is looked for, and whose word counts."""
        from .operations.orders import trust

        return trust.list_keys(self._project)

    def head(self) -> Commit:
        """Return the newest signed head. Kept elsewhere, it shows a later cut or replacement."""
        return self._project.store.read(lambda survey: listings.newest_head(survey.history))

    def show(
        self, reference: int | ReceiptRef | None = None, *, at: datetime | None = None
    ) -> Explanation:
        """Explain an epoch, given by its number, or a receipt, by its ID, term by term.

        `at` (UTC unless it has a zone) gives the epoch that was committed then. Its receipt is the
        one that brought its policy in, even if the epoch is a rollback.
        """
        from .operations.queries import explain

        store, now_ms = self._project.store, self._project.host.clock()
        return store.read(
            lambda survey: explain.explain(survey.history, _subject(reference, at), now_ms)
        )

    def review(
        self,
        reference: int | ReceiptRef | None = None,
        *,
        at: datetime | None = None,
        public_keys: Iterable[KeySource] = (),
        html: FilePath | None = None,
    ) -> "Review":
        """Gather what a reviewer needs to know of an epoch or a receipt, given as `show` takes it.

        `public_keys` are trusted as a promotion would trust them. `html` is a file for its page.
        """
        from .operations.queries.review import review, write_review

        reviewed = review(
            self._project, _subject(reference, at), Allowances(read_public_keys(public_keys))
        )
        if html is not None:
            write_review(self._project, reviewed, Path(html))
        return reviewed

    def task_scores(self, reference: int | ReceiptRef) -> list[TaskScores]:
        """List how both policies did on each task of a receipt, given as `show` takes it.

        `evaluate` takes the list as `scores`.
        """
        from .operations.queries import explain

        return explain.task_scores(self.show(reference))

    def diff(self, before: int | ReceiptRef, after: int | ReceiptRef) -> list["Change"]:
        """List how the policies of two epochs or receipts differ."""
        from .display.diff import changes
        from .operations.queries import explain

        old = explain.policy_of(self.show(before), _epoch_or_id(before))
        new = explain.policy_of(self.show(after), _epoch_or_id(after))
        return list(changes(old, new))

    def journal(
        self,
        *,
        first: int = 0,
        last: int | None = None,
        kinds: Iterable[str] = (),
        containing: str | None = None,
    ) -> Iterator["JournalLine"]:
        """List the records of transactions `first` to `last`, even of a damaged journal."""
        from .operations.queries import replay

        return replay.journal_lines(self._project, first, last, kinds, containing)

    def replay(self, *, epoch: int | None = None, at: datetime | None = None) -> Replay:
        """Rebuild the state when `epoch` began, or at a time (UTC unless it has a zone), or now."""
        from .operations.queries import replay

        return replay.replay(self._project, epoch, at)

    def doctor(self, *, revoked: Iterable[str] = ()) -> Diagnosis:
        """Check the store, the keys, what is served and git, and give a remedy for each fault.

        `revoked` names tokens that an earlier call found in the journal, and that no longer work.
        """
        from .operations.upkeep.doctor import diagnose
        from .ruflo.checks import ruflo_checks

        return diagnose(self._project, ruflo_checks(self._project), [*revoked])

    def ruflo_state(self) -> JsonObject:
        """Return the history as ruflo's `transaction-state.json` would hold it."""
        from .ruflo.stores import ruflo_state

        return ruflo_state(self._project)

    def audit(self, options: "AuditOptions | None" = None) -> "AuditReport":
        """Check the whole journal, and make every decision again. Damage is a finding."""
        from .audit.verdict import AuditOptions
        from .operations.queries.audit import audit

        return audit(self._project, options or AuditOptions())

    def certify(self, epoch: int, out: FilePath) -> "Certification":
        """Write a certificate, which proves one promotion to someone who has no journal."""
        from .operations.queries.certify import certify

        return certify(self._project, epoch, Path(out))

    # Orders.

    def revoke(
        self,
        receipt_id: ReceiptRef,
        *,
        reason: str,
        confirmation: bool = False,
        actor: str | None = None,
    ) -> OrderResult:
        """Keep a receipt from ever being promoted."""
        from .operations.orders import giving

        mandate = giving.Mandate.of(reason, actor, confirmation)
        return giving.revoke(self._project, _id_of(receipt_id), mandate)

    def rollback(
        self,
        to_epoch: int | None = None,
        *,
        expect_epoch: int | None = None,
        accept_changed_files: bool = False,
        reason: str,
        confirmation: bool = False,
        actor: str | None = None,
    ) -> OrderResult:
        """Serve an earlier epoch's champion again, as a new epoch.

        With no epoch, that is the last champion that was not itself rolled back. After a rollback
        this changes nothing. With `expect_epoch`, it is refused unless that epoch is the one
        served, so that a repeat cannot undo what someone else has promoted meanwhile.
        It is refused if a file that the policy names has changed, unless `accept_changed_files`.
        """
        from .operations.changed_files import FileCheck
        from .operations.orders.giving import Mandate
        from .operations.orders.rollback import rollback

        mandate = Mandate.of(reason, actor, confirmation)
        files = FileCheck(self.project_root, accept=accept_changed_files)
        return rollback(self._project, to_epoch, mandate, files, expect_epoch)

    def reconfigure(
        self,
        *,
        reason: str,
        confirmation: bool = False,
        actor: str | None = None,
        criteria: FilePath | Mapping[str, Json] | Criteria | None = None,
        gate_version: str | None = None,
        policy_schema_version: str | None = None,
        safety_envelope_ref: str | None = None,
        allow_substitutions: Iterable[str] = (),
        disallow_substitutions: Iterable[str] = (),
        allow_attestors: Iterable[str] = (),
        disallow_attestors: Iterable[str] = (),
        one_call_trust: bool | None = None,
        drift_rollback: bool | None = None,
    ) -> OrderResult:
        """Change what receipts must match, which expires the pending ones, or the allowances.

        `one_call_trust` and `drift_rollback` change the store's Permissions, and None keeps one.
        """
        from .operations.orders import giving

        return giving.reconfigure(
            self._project,
            giving.checked_settings(gate_version, policy_schema_version, safety_envelope_ref),
            giving.Mandate.of(reason, actor, confirmation),
            criteria,
            one_call_trust=one_call_trust,
            drift_rollback=drift_rollback,
            allow_substitutions=allow_substitutions,
            disallow_substitutions=disallow_substitutions,
            allow_attestors=allow_attestors,
            disallow_attestors=disallow_attestors,
        )

    def reset_evidence(
        self, *, reason: str, confirmation: bool = False, actor: str | None = None
    ) -> OrderResult:
        """Count the tests from 1 again, as for new tasks. Only receipts issued later will count."""
        from .operations.orders import giving

        return giving.reset_evidence(self._project, giving.Mandate.of(reason, actor, confirmation))

    def trust_key(
        self,
        key: KeySource,
        *,
        reason: str,
        confirmation: bool = False,
        actor: str | None = None,
        role: Literal["signer", "approver"] = "signer",
        label: str | None = None,
    ) -> OrderResult:
        """Accept the receipts that this public key signs or, as an approver, its approvals.

        `label` is a signed name for the key, which is shown wherever the key is.
        """
        from .operations.orders import giving, trust

        mandate = giving.Mandate.of(reason, actor, confirmation)
        return trust.trust_key(self._project, key, mandate, role, label)

    def distrust_key(
        self, key: KeySource, *, reason: str, confirmation: bool = False, actor: str | None = None
    ) -> OrderResult:
        """Stop this key's pending receipts and approvals, and list the promotions it backed."""
        from .operations.orders import giving, trust

        mandate = giving.Mandate.of(reason, actor, confirmation)
        return trust.distrust_key(self._project, key, mandate)

    def rotate_ledger_key(
        self,
        *,
        reason: str,
        confirmation: bool = False,
        actor: str | None = None,
        new_key: KeySource | None = None,
        old_key_lost: bool = False,
    ) -> OrderResult:
        """Sign heads with another key: `new_key`, which is made if it names no file yet.

        If the old key was given as text or through a pipe, the new one must exist already.
        """
        from .operations.orders import giving, trust

        mandate = giving.Mandate.of(reason, actor, confirmation)
        return trust.rotate_ledger_key(self._project, new_key, old_key_lost, mandate)

    def report_drift(
        self,
        serving_epoch: int,
        *,
        drifted: bool,
        served_score: float,
        predecessor_score: float,
        actor: str | None = None,
    ) -> OrderResult:
        """Record how the served champion did against the one before it, on today's data.

        `status` shows a finding of drift. If the store permits it, the champion is rolled back.
        That never undoes a rollback.
        """
        from .operations.orders.drift import report_drift

        scores = served_score, predecessor_score
        return report_drift(
            self._project, serving_epoch, scores, actor_name(actor), drifted=drifted
        )

    def add_remote(
        self, url: str, *, reason: str, confirmation: bool = False, actor: str | None = None
    ) -> OrderResult:
        """Upload the history to object storage, and commit there from now on, or move there."""
        from .operations.orders.giving import Mandate
        from .operations.setup.remotes import add_remote

        return add_remote(self._project, url, Mandate.of(reason, actor, confirmation))

    # Copies and repair.

    def backup(self, folder: FilePath) -> OrderResult:
        """Copy the store into `folder`, which becomes a project root. Keys are not copied."""
        from .operations.upkeep.backup import back_up

        return back_up(self._project, folder)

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
        damage too, as it is in an audit. With a remote, neither is needed to mend the copy from
        there, or to put back what the remote lacks.
        """
        from .operations.upkeep import repair

        acceptance = repair.accept_loss(accept_loss, reason, actor, old_key_lost)
        return repair.repair(self._project, backup, acceptance, ledger_public_keys, confirmation)

    def export_ruflo(self, folder: FilePath) -> OrderResult:
        """Write the history into `folder` as a store that ruflo can verify and carry on with."""
        from .ruflo.stores import export_ruflo

        return export_ruflo(self._project, folder)


def audit_journal(path: FilePath, options: "AuditOptions | None" = None) -> "AuditReport":
    """Audit a bare journal file, with no store around it."""
    return Flywheel.open_journal(path).audit(options)


def list_policies(project_root: FilePath, *, host: Host = SYSTEM) -> list[PolicySummary]:
    """List the project's policies by name, the unnamed one first, fetching any remote's.

    A store that cannot be read is listed with its problem, and hides none of the others.
    """
    from .operations.queries.policies import policy_names, summary

    root = Layout(project_root).root
    names = policy_names(root, host.disk)
    return [summary(Flywheel(root, None, limits.LOCK_TIMEOUT_S, host, n)._project) for n in names]
