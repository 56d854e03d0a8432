"""Checking a project's set-up. To add a check, write a function and list it in `_checks`.

A check returns a sentence on what it found in order, or raises Unwell. Any other FlywheelError
fails it too, with that error's reason, which names its own way out.
"""

import sys
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, islice

from ...common.text import counted, short
from ...core.proof import is_vouched_for, proof_of
from ...core.state import State
from ...errors import BadInput, FlywheelError
from ...evidence.kinds import kind_for
from ...evidence.memory.recall import files_of_epoch
from ...inputs import git
from ...inputs.key_sources import read_signing_key
from ...inputs.named_files import compare_files
from ...inputs.tokens import Token, tokens_in
from ...receipts.criteria.bounded_envelope import CANNOT_BE_APPLIED, envelope_violation
from ...results import Check, Diagnosis
from ...storage.durable import reporting
from ...storage.gitignore import serving_files
from ...storage.journal import read_lines
from ...storage.layout import CONFIG_FILE
from ...storage.proof import head_for, read_proof
from ...storage.shelter import is_sheltered
from ...storage.survey import check_newest_head
from ...suggestions import Command
from ..changed_files import listed, missing_note
from ..project import Project

NamedCheck = tuple[str, Callable[[Project], str]]

_EPOCHS_TRIED = 10


class Unwell(Exception):
    """A check failed. It says what is wrong, and what puts that right."""

    def __init__(self, problem: str, remedy: str) -> None:
        super().__init__(problem)
        self.problem, self.remedy = problem, remedy


def diagnose(project: Project, more: Iterable[NamedCheck], revoked: Collection[str]) -> Diagnosis:
    """Run every check here, and then `more`, and change nothing but what a fetch does."""
    with suppress(FlywheelError):  # The check of the store or of the remote meets it again.
        project.store.read(lambda _: None)
    named = chain(_checks(project, revoked), more)
    checks = tuple(_run(project, name, check) for name, check in named)
    return Diagnosis(all(check.holds for check in checks), checks)


def _checks(project: Project, revoked: Collection[str]) -> Iterator[NamedCheck]:
    yield "store", _store
    yield "ledger key", _ledger_key
    yield "signers", _signers
    yield "pointer", _pointer
    yield "proof", _proof
    yield "files", _files
    if _has(project, lambda state: state.envelope):
        yield "envelope", _envelope
    yield "git", _git
    yield "secrets", partial(_secrets, revoked=revoked)
    if _has(project, lambda state: state.remote):
        yield "remote", _remote


def _run(project: Project, name: str, check: Callable[[Project], str]) -> Check:
    try:
        with (
            reporting(project.layout.root, writing=False),
            project.store.journal.reporting_damage(),
        ):
            return Check(name, True, check(project), None)
    except Unwell as unwell:
        return Check(name, False, unwell.problem, unwell.remedy)
    except FlywheelError as error:
        return Check(name, False, f"The check ended in the error {error.code}.", error.reason)


def _recover() -> str:
    return f"Run `{Command('recover')}`."


def _state(project: Project) -> State:
    return project.store.read_copy(lambda survey: survey.state)


def _store(project: Project) -> str:
    survey = project.store.read_copy(lambda survey: survey)
    project.store.read_copy(lambda survey: check_newest_head(survey.history))
    if unacknowledged := survey.journal_size - survey.state.length:
        raise Unwell(f"The journal ends in {unacknowledged} unacknowledged bytes.", _recover())
    transactions = counted(survey.state.transaction_count, "transaction")
    return f"It has {transactions}, and the newest signature holds."


def _ledger_key(project: Project) -> str:
    key_id = _state(project).ledger_key
    project.keyring.find(key_id)
    path = project.keyring.expected_place(key_id).path
    info = project.host.disk.info(path) if path else None
    # Windows keeps permissions in access lists, and always reports this bit.
    if info and info.access.mode & 0o004 and sys.platform != "win32":
        raise Unwell(f"Every user can read {path}.", "Take that away, with `chmod o-r`.")
    return f"It is in {path}." if path else "It is given as text."


def _signers(project: Project) -> str:
    state = _state(project)
    trust, is_open = state.trust, state.permissions.one_call_trust
    if not (trust.trusted_keys or is_open):
        remedy = f"Run `{Command('keys trust FILE --reason TEXT --confirm')}`."
        raise Unwell("No signer is trusted, so nothing can be promoted.", remedy)
    others = "A call may trust others." if is_open else "No call can trust another."
    _require_enough_approvers(state)
    return f"The store trusts {counted(len(trust.trusted_keys), 'signer')}. {others}"


def _require_enough_approvers(state: State) -> None:
    asked = kind_for(state.criteria).approvals_asked(state.criteria)
    if asked and asked > len(state.approvers):
        needed = counted(asked, "approval")
        trusted = counted(len(state.approvers), "approver")
        command = Command("keys trust FILE --role approver --reason TEXT --confirm")
        problem = f"The criteria ask for {needed}, and the store trusts {trusted}."
        raise Unwell(problem, f"Nothing can be promoted until you run `{command}`.")


def _pointer(project: Project) -> str:
    survey = project.store.read_copy(lambda survey: survey)
    active = survey.state.active
    if survey.pointer_status == "unused":
        return "No policy is committed, so none is served."
    if survey.pointer_status != "current":
        raise Unwell(f"The pointer is {survey.pointer_status}.", _recover())
    return f"It serves {short(active.active_champion_ref)}, at epoch {active.serving_epoch}."


def _proof(project: Project) -> str:
    survey = project.store.read_copy(lambda survey: survey)
    state = survey.state
    if survey.pointer is None or proof_of(survey.history) is None:
        return "None is due: no pointer of ours is served, or release 1.0 signed last."
    proof = read_proof(project.host.disk, project.layout.proof)
    head = head_for(proof, survey.pointer) if proof else None
    keys = [*state.ledger_keys]
    if not (proof and head and is_vouched_for(head, proof.rotations, keys)):
        raise Unwell("Nothing shows a reader who committed the served policy.", _recover())
    return "It shows that the ledger key committed the served policy."


def _files(project: Project) -> str:
    recorded = project.store.read(
        lambda survey: files_of_epoch(survey.history, survey.state.active.serving_epoch)
    )
    if not recorded:
        return "None is recorded for the champion."
    changed, missing = compare_files(project.layout.root, recorded)
    if changed:
        raise Unwell(
            f"The champion names {listed(changed)}, which changed after it was recorded.",
            "Restore that. To serve the new file, save it under another name and evaluate it.",
        )
    same = counted(len(recorded) - len(missing), "file")
    return f"The champion names {same} that did not change.{missing_note(missing)}"


def _envelope(project: Project) -> str:
    """Try the envelope as a rollback would. Release 1.1 took forms that cannot be bounded."""
    envelope = _state(project).envelope
    epochs = project.store.read(lambda survey: [*islice(survey.history.epochs(), _EPOCHS_TRIED)])
    for epoch in epochs:
        violation = epoch.params is not None and envelope_violation(envelope, epoch.params)
        if violation and violation.startswith(CANNOT_BE_APPLIED):
            change = Command("reconfigure --criteria FILE --reason TEXT --confirm")
            raise Unwell(
                f"A rollback to the policy of epoch {epoch.raised.serving_epoch} would be refused: "
                f"{violation}.",
                f"Give the criteria with a simpler envelope: `{change}`.",
            )
    return f"It can be applied to the policies of the last {counted(len(epochs), 'epoch')}."


def _has(project: Project, part: Callable[[State], object]) -> bool:
    with suppress(FlywheelError):  # The first check reports a store that cannot be read.
        return part(_state(project)) is not None
    return False


def _remote(project: Project) -> str:
    from ...remote.config import pins_for, read_origin
    from ...remote.download import require_whole
    from ...remote.objects import remote_of

    layout, store = project.layout, project.store
    history = store.read(lambda survey: survey.history)
    url, origin = remote_of(history.state).url, read_origin(project.host.disk, layout)
    if project.upstream.failure:
        raise project.upstream.failure
    is_published = project.upstream.link().is_published(history)
    require_whole(project.upstream.objects_at(url), pins_for(origin), history.state)
    if not is_published:
        raise Unwell("Followers may not have the committed epoch.", _recover())
    if origin is None or origin.remote != url:
        remedy = f"Run `{Command('remote add {} --confirm', url)}`, and commit that file."
        raise Unwell(f"{CONFIG_FILE} does not name {url}, as a fresh checkout needs.", remedy)
    project.upstream.link().require_writable(history.state)
    return f"{url} has this copy's history, and has published its epoch."


def _git(project: Project) -> str:
    layout, root = project.layout, project.layout.root
    ours = [layout.folder.name, *(f".claude-flow/{name}" for name in serving_files(layout))]
    exposed = [*git.stageable(root, ours), *_exposed_keys(project)]
    if not exposed and git.in_repository(root) and not is_sheltered(project.host.disk, layout):
        raise Unwell("`git clean -x` would remove the store.", _recover())
    if not exposed:
        return "It would take neither the store, the pointer nor a key of this store."
    remedy = f"{_recover()} Add to a .gitignore whatever is still listed after that."
    if git.tracked(root, exposed):
        remedy += " Then run `git rm --cached` on each, commit, and replace any key among them."
    raise Unwell(f"git would take {', '.join(exposed)}.", remedy)


def _exposed_keys(project: Project) -> Iterator[str]:
    """Yield the private keys that git would take and that this store listens to."""
    root, state = project.layout.root, _state(project)
    for name in git.stageable(root, ["*.pem", "*.key"]):
        with suppress(BadInput):  # It is no private key.
            key_id = read_signing_key(root / name).key_id
            if key_id in (state.ledger_key, *state.trust.trusted_keys, *state.approvers):
                yield name


def _secrets(project: Project, revoked: Collection[str]) -> str:
    """Look through the whole journal, which may hold what an earlier release let in."""
    found, offset = dict[Token, int](), 0
    for line in read_lines(project.host.disk, project.layout.journal, 0, _state(project).length):
        for token in tokens_in(line.decode(errors="replace")):
            if token.fingerprint not in revoked:
                found.setdefault(token, offset)
        offset += len(line)
    if not found:
        return f"The journal holds no {'other ' if revoked else ''}token of a well-known shape."
    places = ", ".join(f"{token.kind} at offset {start}" for token, start in found.items())
    again = Command("doctor --revoked {}", ",".join([*revoked, *(t.fingerprint for t in found)]))
    raise Unwell(
        f"The journal holds what looks like {places}. So does every backup and remote of it.",
        f"A journal cannot be edited, so revoke each with its issuer. `{Command('journal')}` "
        f"lists the records. From then on, run `{again}`.",
    )
