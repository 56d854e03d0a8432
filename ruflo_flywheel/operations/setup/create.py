"""Making a project's store."""

import errno
from collections.abc import Iterable, Mapping

from msgspec import UNSET

from ...common.exact import exact_id
from ...common.values import Json
from ...core.requests import Genesis, Request
from ...core.state import Permissions, Settings, State
from ...errors import BadInput
from ...evaluation.criteria_files import (
    CriteriaSource,
    criteria_for_goals,
    read_criteria,
    require_inside,
)
from ...evidence.kinds import kind_for
from ...inputs.arguments import require_content_id
from ...inputs.key_sources import KeySource, read_public_keys
from ...inputs.named_files import named_files
from ...receipts.criteria.model import Criteria
from ...receipts.exact_policy import encode_policy, is_named_by
from ...receipts.measurements import SCORE
from ...storage.disk import Disk
from ...storage.durable import reporting
from ...storage.keyring import make_signer
from ...storage.secrets import require_no_secret
from ...suggestions import Command
from ..orders.giving import checked_criteria
from ..project import Project
from .new_store import (
    create_store,
    require_a_free_pointer,
    require_no_origin,
    require_no_store,
    start_serving,
)


def create(
    project: Project,
    policy: Mapping[str, Json] | None,
    champion_ref: str | None,
    settings: Settings,
    trust: Iterable[KeySource],
    criteria: CriteriaSource | None,
    permissions: Permissions,
    url: str | None = None,
) -> None:
    """Write a new store, and its ledger key if there is none, and serve its first policy."""
    layout, host = project.layout, project.host
    trusted = read_public_keys(trust)
    first = None if policy is None else encode_policy(policy, "The policy")
    rule, envelope = checked_criteria(criteria, settings)
    if first and rule is not UNSET:
        require_inside(envelope or None, first.params, "The policy")
        first = first._replace(policy_id=exact_id(first.params))  # As its candidates are named.
    if champion_ref is not None:
        require_content_id(champion_ref, "champion")
        if first and not is_named_by(champion_ref, first.params):
            reason = f"The policy's ID is {first.policy_id}. Leave out the champion."
            raise BadInput("invalid_argument", reason)
    with reporting(layout.root, writing=False):
        files = named_files(layout.root, first and first.params)

    def genesis(lineage_id: str, ledger_key: str, trusted: tuple[str, ...]) -> Genesis:
        return Genesis(
            lineage_id,
            ledger_key,
            champion_ref or (first.policy_id if first else None),
            first.params if first else None,
            settings,
            trusted,
            permissions=UNSET if permissions == Permissions() else permissions,
            criteria=rule,
            envelope=envelope,
            files=files or UNSET,
        )

    require_no_secret(genesis("", "", ()), "The new store")  # Before any key is made.
    if url is not None:
        from . import remotes

        old = remotes.unfinished_init(project, url)
        if old and old == genesis(old.lineage_id, old.ledger_key, trusted or old.trusted_keys):
            remotes.finish_init(project)
            return
    with reporting(layout.root, writing=True):
        require_no_store(
            layout,
            host,
            f"To change this one's goals, run `{Command('reconfigure --criteria FILE')}`. "
            "To use it in Python, call Flywheel.open.",
        )
        require_no_origin(project.layout, project.host)
        if url is not None:
            remotes.require_unused(project, url)
        project.neighbour.require_no_history()
        require_a_free_pointer(project)
        key, _ = project.keyring.provide(project.keyring.named)
        # With approvals, whoever signs receipts is one of a team, and is named on purpose.
        if first and not trusted and not (rule and rule.approvals):
            trusted = own_signer(host.disk)
        requests: list[Request] = [genesis(host.new_id(host.clock()), key.key_id, trusted)]
        if url is not None:  # So the store is never one that takes a commit without its remote.
            requests.append(remotes.first_order(project, url))
        create_store(layout, host, requests, lambda _: key)
    if url is None:
        start_serving(project)
    else:
        remotes.finish_init(project)


def default_criteria(policy: object, settings: Settings) -> CriteriaSource | None:
    """Choose for a caller who names no rule. None is ruflo's, which alone has these settings."""
    if policy is None or settings.gate_version or settings.safety_envelope_ref:
        return None
    return criteria_for_goals([SCORE])


def carry_on(
    project: Project, criteria: CriteriaSource | None, *, only_goals: bool, ruflos_rule: bool
) -> None:
    """Take a store that exists for the one that was asked for, unless it would judge otherwise."""
    survey = project.store.read(lambda survey: survey)
    if ruflos_rule and not kind_for(survey.state.criteria).ruflo_can_read:
        reason = (
            f"{project.layout.root} has a store with criteria, which never goes back to ruflo's "
            "rule. Leave the rule out of this call, or choose another folder or name."
        )
        raise BadInput("store_exists", reason)
    require_same_criteria(project, survey.state, criteria, only_goals=only_goals)
    if survey.pointer_status == "missing":  # Its making may have been cut short.
        start_serving(project)


def require_same_criteria(
    project: Project, state: State, criteria: CriteriaSource | None, *, only_goals: bool
) -> None:
    """Raise BadInput if criteria are asked for, and the store has others."""
    if criteria is None:
        return
    asked, held = read_criteria(criteria), (state.criteria, state.envelope)
    is_same = _goals(asked.criteria) == _goals(held[0]) if only_goals else asked == held
    if not is_same:
        change = Command("reconfigure --criteria FILE --reason TEXT --confirm")
        raise BadInput(
            "store_exists",
            f"{project.layout.root} has a store with other goals or criteria than these. Leave "
            f"them out of this call, or change the store's with `{change}`.",
        )


def _goals(criteria: Criteria | None) -> set[tuple[str, str]]:
    return {(goal.metric, goal.better) for goal in criteria.goals} if criteria else set()


def own_signer(disk: Disk) -> tuple[str, ...]:
    """Make a signer, unless the user has no config folder to write in, as in some containers."""
    try:
        return (make_signer(disk),)
    except (BadInput, PermissionError):
        return ()
    except OSError as error:
        if error.errno != errno.EROFS:
            raise
        return ()


def require_remote(project: Project, url: str) -> None:
    """Refuse to take a store that exists for one at this URL, if it has never been there."""
    from ...remote.urls import store_url
    from ...storage.inventory import remotes_named

    url, store = store_url(url, project.layout.name), project.store
    if url not in store.read(lambda survey: remotes_named(store.journal, survey.state.length)):
        move = Command("remote add {} --confirm", url)
        reason = f"{project.layout.root} has a store that is not at {url}. `{move}` puts it there."
        raise BadInput("store_exists", reason)
