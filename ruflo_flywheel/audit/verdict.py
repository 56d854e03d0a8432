"""An audit: the examination, held against the auditor's keys, head, witness and pointer."""

from collections.abc import Callable, Sequence
from datetime import datetime
from pathlib import Path

import msgspec

from ..common.text import counted
from ..common.times import LAST_MS, to_milliseconds, write_time
from ..common.values import parse_json
from ..core.history import JournalHistory
from ..core.records import Commit, Malformed, Transaction
from ..core.replay import EMPTY
from ..core.signing import signed_by
from ..core.state import State
from ..display.events import Event
from ..errors import BadInput, FlywheelError, StoreDamaged
from ..inputs.files import FilePath, name_of, read_text
from ..inputs.key_sources import KeySource
from ..storage.durable import reporting
from ..storage.journal import Journal
from ..storage.layout import Layout
from ..storage.pointer import PointerFile, PointerStatus, compare_pointer, read_pointer
from ..storage.recovery import Damage, Facts, Remedy, diagnose, journal_outdated, witness_damaged
from ..storage.survey import check_witnessed
from ..storage.witness import Witness, read_witness
from ..suggestions import Command
from .authentication import KnownKeys
from .chronicle import Chronicle, event_of, with_key_names
from .examine import MOST_FINDINGS, Examination
from .exceptions.occasion import Occasion
from .exceptions.search import ExceptionSearch
from .promotions import promotion_in
from .report import AuditReport, Finding

_GAPS = ("loss_accepted", "key_lost")


class AuditOptions(msgspec.Struct, frozen=True, kw_only=True):
    """What the auditor knows already, and how the audit is to run."""

    ledger_public_keys: Sequence[KeySource] = ()
    """The first ledger key, and any that replaced a lost one."""
    expect_head: Commit | FilePath | None = None
    """An earlier result of `head`, or its file. The journal must extend it."""
    quick: bool = False
    """Does not compute the receipts' statistics again."""
    html: FilePath | None = None
    """A file for the report, as one page."""
    workers: int = 1
    """More than 1 starts processes, so the main module needs a `__main__` guard."""
    progress: Callable[[int, int], None] | None = None
    """Gets how many bytes of the journal are checked, and their total."""
    unpinned: bool = False
    """Accepts a history whose ledger key is not known."""
    strict: bool = False
    """Makes a report with an exception false."""
    since: datetime | None = None
    """Leaves out older exceptions. It is in UTC unless it has a zone."""


def audit_bare_journal(journal: Journal, known: KnownKeys, options: AuditOptions) -> AuditReport:
    """Audit a journal file with no store around it."""
    with reporting(journal.path, writing=False):
        return _Audit(journal, known, options).run(None)


def audit_store(
    journal: Journal,
    layout: Layout,
    known: KnownKeys,
    options: AuditOptions,
    unfetched: FlywheelError | None = None,
) -> AuditReport:
    """Audit a store's journal, and hold it against the witness and the pointer.

    `unfetched` is what kept a copy from being brought up to date with its remote.
    """
    with reporting(layout.folder, writing=False):
        layout.access(journal.disk)
        return _Audit(journal, known, options).run(layout, unfetched)


class _Audit:
    def __init__(self, journal: Journal, known: KnownKeys, options: AuditOptions) -> None:
        self._journal, self._known, self._options = journal, known, options
        self._expected = _read_head(options.expect_head)
        self._examination = Examination(journal, quick=options.quick, known=known)
        self._key_changes: list[Transaction] = []
        self._chronicle, self._search = Chronicle(), ExceptionSearch()
        self._events: list[Event] = []
        self._notes: list[str] = []
        self._last_signed = 0

    def run(self, layout: Layout | None, unfetched: FlywheelError | None = None) -> AuditReport:
        options, disk = self._options, self._journal.disk
        pointer_file = read_pointer(disk, layout.pointer) if layout else None
        witness = read_witness(disk, layout.witness) if layout else None
        size = self._journal.size()
        end = witness.length if witness else size
        timeline = None
        if options.html is not None:
            from ..storage.outputs import check_output
            from .timeline import Timeline

            store = [layout.folder, layout.pointer] if layout else []
            check_output(Path(options.html), [self._journal.path, *store])
            timeline = Timeline()

        def observe(before: JournalHistory, transaction: Transaction, after: State) -> None:
            occasion = Occasion(before, transaction, after, promotion_in(before, transaction))
            self._observe(occasion)
            if timeline:
                timeline.observe(occasion)
            if options.progress:
                options.progress(after.length, end)

        self._examination.run(end, observe, workers=max(1, options.workers))
        pointer = None
        if layout and pointer_file:
            pointer = self._check_store(layout, witness, pointer_file, size)
        if isinstance(unfetched, StoreDamaged):
            self._examination.add_damage(unfetched)
        elif unfetched:
            self._notes.append(f"The remote may have later transactions. {unfetched.reason}")
        report = self._report(witness, pointer)
        if timeline and options.html is not None:
            from ..storage.outputs import write_output
            from .page import audit_page

            write_output(Path(options.html), audit_page(report, timeline), self._journal.path)
        return report

    def _observe(self, occasion: Occasion) -> None:
        before, transaction, after, promotion = occasion
        intent, commit = transaction.intent, transaction.commit
        place = intent.number, transaction.offset
        self._search.observe(occasion)
        if commit.state:
            self._last_signed = intent.number
            changes = self._chronicle.changes_by(transaction)
            self._events.append(event_of(transaction, changes, promotion))
        if after.ledger_key != before.state.ledger_key:
            self._key_changes.append(transaction)
        if self._expected and self._expected.number == intent.number and self._expected != commit:
            problem = (
                "this transaction is not the one that the expected head signs. If that head is "
                "this store's, history was replaced from here or earlier: see the runbook"
            )
            self._examination.add("head_not_extended", *place, problem)

    def _check_store(
        self, layout: Layout, witness: Witness | None, pointer_file: PointerFile, size: int
    ) -> PointerStatus | None:
        """Hold the journal against the witness and the pointer, by the recovery table."""
        examination, state = self._examination, self._examination.state
        status = None
        if witness and examination.read_to_the_end:
            try:
                check_witnessed(state, witness)
                history = JournalHistory(state, self._journal.transaction_at)
                status = compare_pointer(pointer_file, history)
            except Malformed as error:
                examination.add_damage(self._journal.damaged(error), state.transaction_count)
        unread_bytes = size - witness.length if witness else 0
        facts = Facts(bool(witness), bool(status), status or "unused", debris=unread_bytes > 0)
        match diagnose(facts):
            case Damage.WITNESS:
                examination.add_damage(witness_damaged(layout))
            case Damage.JOURNAL:
                pass  # The finding that says where was added above, or by the examination.
            case Damage.OUTDATED:
                examination.add_damage(journal_outdated(layout, state.length, recover_first=True))
            case remedies:
                self._report_remedies(remedies, layout, status, unread_bytes)
        return status

    def _report_remedies(
        self, remedies: list[Remedy], layout: Layout, status: str | None, unread_bytes: int
    ) -> None:
        if Remedy.DISCARD in remedies:
            self._notes.append(
                f"{unread_bytes} bytes past the witness were never acknowledged, and were "
                f"not read. Unless a writer is at work, `{Command('recover')}` settles them."
            )
        advice = f"Run `{Command('recover')}`."
        if Remedy.QUARANTINE_POINTER in remedies:
            problem = "the pointer is damaged, or was written by someone else"
            damage = StoreDamaged("pointer_damaged", layout.pointer, 0, problem, advice)
            self._examination.add_damage(damage)
        elif Remedy.SERVE in remedies:
            self._notes.append(f"The pointer is {status}, so the champion is not served. {advice}")

    def _report(self, witness: Witness | None, pointer: PointerStatus | None) -> AuditReport:
        examination, state, expected = self._examination, self._examination.state, self._expected
        if expected and expected.number > state.transaction_count:
            problem = (
                f"the journal stops short of the expected head, transaction {expected.number}. "
                "It was cut, or is an older copy: find a newer one, or see the runbook"
            )
            examination.add("head_not_extended", state.transaction_count + 1, state.length, problem)
        findings = sorted(examination.findings, key=_reading_order)
        source = self._known.source_for_history(self._key_changes)
        is_believed = source is not None or self._options.unpinned
        since = self._options.since
        since_ms = min(max(0, to_milliseconds(since)), LAST_MS) if since else None
        if findings:
            verdict = f"not valid: {counted(len(findings), 'finding')}"
            if len(findings) >= MOST_FINDINGS:
                verdict = f"not valid: {len(findings)} or more findings"
        elif not is_believed:
            verdict = "unauthenticated"
        elif witness or expected:
            verdict = "valid"
        else:
            verdict = "valid as far as it goes, completeness unknown"
        return AuditReport(
            valid=is_believed and not findings,
            verdict=verdict,
            pinned=bool(self._known.pins),
            completeness="expected-head" if expected else "witness" if witness else "unknown",
            findings=tuple(findings),
            notes=(*self._caveats(source), *self._gaps(), *self._notes),
            coverage=examination.coverage,
            ledger_keys=() if state is EMPTY else state.ledger_keys,
            pointer=pointer,
            state=None if state is EMPTY else state.active,
            authenticated_by=source,
            exceptions=tuple(self._search.exceptions(state.labels, since_ms or 0)),
            since=None if since_ms is None else write_time(since_ms),
            strict=self._options.strict,
            events=with_key_names(self._events, state.labels),
            key_labels=state.labels,
        )

    def _gaps(self) -> list[str]:
        """List the breaks in the history. They limit the verdict, however old they are."""
        found = self._search.exceptions(self._examination.state.labels)
        return [f"Transaction {e.transaction}: {e.reason}" for e in found if e.code in _GAPS]

    def _caveats(self, key_source: str | None) -> list[str]:
        coverage = self._examination.coverage
        unsigned = coverage.transactions - self._last_signed
        caveats = (
            (
                not (key_source or self._known.pins),
                "No ledger key was pinned, and you hold none of this history's, so anyone could "
                "have made all of it. Pin the first with --ledger-public-key"
                + ("." if self._options.unpinned else ", or accept that with --unpinned."),
            ),
            (
                not self._expected,
                "No head was expected, so an older copy of everything would pass too. "
                f"Keep the output of `{Command('head')}` elsewhere, and give it as --expect-head.",
            ),
            (self._options.quick, "The receipts' statistics were not recomputed (--quick)."),
            (unsigned, f"No head signs the last {counted(unsigned, 'transaction')} yet."),
            (
                coverage.imported_commits,
                f"{counted(coverage.imported_commits, 'commit')} came from ruflo. The hash chain "
                "and receipts were checked; that they were eligible rests on the import.",
            ),
            (
                coverage.historic_receipts,
                f"Today's rules refuse {counted(coverage.historic_receipts, 'imported receipt')}. "
                "Their IDs and signatures were checked, and their statistics were not.",
            ),
        )
        return [text for applies, text in caveats if applies]


def _reading_order(finding: Finding) -> tuple[bool, int, bool]:
    """Order findings by their place. A head's comes first, even if another process checked it."""
    return finding.transaction is None, finding.offset, finding.code != "bad_head_signature"


def _read_head(given: Commit | FilePath | None) -> Commit | None:
    if given is None or isinstance(given, Commit):
        return given
    source = name_of(given)
    try:
        head = msgspec.convert(parse_json(read_text(given), source), Commit)
    except (msgspec.ValidationError, UnicodeEncodeError) as error:
        problem = f"is not a signed head ({error})"
    else:
        if head.ledger_key and signed_by(head, head.ledger_key):
            return head
        problem = "does not match its own signature"
    raise BadInput("invalid_head", f"{source} {problem}. Give the output of `{Command('head')}`.")
