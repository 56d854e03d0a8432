"""The audit as one page: no scripts, and nothing loaded from outside."""

import html
from collections.abc import Iterable, Iterator, Sequence
from importlib.resources import files
from pathlib import Path

from ..common.text import short, visible
from ..common.times import write_time
from ..storage.disk import Access
from ..storage.durable import replace_file, reporting
from ..storage.host import SYSTEM
from .chart import chart
from .report import AuditReport
from .timeline import Epoch, Timeline

_ROWS_PER_GROUP = 100


def write_page(path: Path, report: AuditReport, timeline: Timeline, access: Access) -> None:
    page = "\n".join(_page(report, timeline)).encode()
    with reporting(path, writing=True):
        replace_file(SYSTEM.disk, path, [page], access, durably=False)


def _page(report: AuditReport, timeline: Timeline) -> Iterator[str]:
    style = files(__package__).joinpath("page.css").read_text(encoding="utf-8")
    yield (
        '<!doctype html><html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width">'
        '<meta http-equiv="Content-Security-Policy" '
        "content=\"default-src 'none'; style-src 'unsafe-inline'\">"
        f"<title>Audit: {_text(report.verdict)}</title><style>{style}</style>"
        f'<header><p>ruflo-flywheel audit</p><h1 class="{"valid" if report.valid else "invalid"}">'
        f"{_text(report.verdict.capitalize())}</h1>"
    )
    if state := report.state:
        yield (
            f"<p>Lineage {_text(state.lineage_id)} is at epoch {state.serving_epoch}, with the "
            f"champion {_id(state.active_champion_ref)} and the head {_id(state.ledger_head)}.</p>"
        )
    yield "</header>"
    findings = [
        [_text(f.transaction or ""), str(f.offset), _text(f.code), _text(f"{f.file}: {f.reason}")]
        for f in report.findings
    ]
    yield from _section("Findings", ["Transaction", "Offset", "Code", "What is wrong"], findings)
    yield "<h2>What the verdict rests on</h2><table>"
    for ground, words in report.coverage.in_words().items():
        yield f"<tr><th>{ground}</th><td>{words}</td></tr>"
    yield f"</table><ul>{''.join(f'<li>{_text(note)}</li>' for note in report.notes)}</ul>"
    yield from _charts(timeline.epochs)
    headings = ["Epoch", "Began (UTC)", "By", "Champion", "Lift", "Bound", "Signer", "Policy"]
    yield from _section("Timeline", headings, [_epoch(e) for e in reversed(timeline.epochs)])
    yield from _section("Signers", ["Role", "Promotions", "Today", "Key"], _keys(report, timeline))
    orders = [
        [str(o.transaction), _time(o.at), o.kind, _id(o.subject), _text(o.actor), _text(o.reason)]
        for o in reversed(timeline.orders)
    ]
    headings = ["Transaction", "Time (UTC)", "Order", "Subject", "Actor", "Reason"]
    yield from _section("Orders", headings, orders)
    yield "</html>"


def _charts(epochs: Sequence[Epoch]) -> Iterator[str]:
    lifts = [(e.number, e.lift) for e in epochs if e.lift is not None]
    bounds = [(e.number, e.ci_low) for e in epochs if e.ci_low is not None]
    if lifts:
        marks = [e.number for e in epochs if e.kind in ("rollback", "repair")]
        last = epochs[-1].number
        yield "<h2>Evidence, by epoch</h2>"
        yield chart("Lift over the baseline", lifts, marks, last, ".1%")
        yield chart("Lower confidence bound of the gain in score", bounds, marks, last, ".3g")
        yield "<small>A dashed line is a rollback or a repair.</small>" * bool(marks)


def _epoch(epoch: Epoch) -> list[str]:
    who = "".join(f"<br><small>{_text(t)}</small>" for t in (epoch.actor, epoch.reason) if t)
    return [
        str(epoch.number),
        _time(epoch.at),
        f'<span class="{epoch.kind}">{epoch.kind}</span>{who}',
        _id(epoch.champion_ref),
        "" if epoch.lift is None else f"{epoch.lift:+.1%}",
        "" if epoch.ci_low is None else f"{epoch.ci_low:.3g}",
        _id(epoch.signer),
        f"<code>{'<br>'.join(map(_text, epoch.changes))}</code>",
    ]


def _keys(report: AuditReport, timeline: Timeline) -> list[list[str]]:
    if timeline.last is None:
        return []
    trust, current = timeline.last.trust, timeline.last.ledger_key
    standing = dict.fromkeys(timeline.signers, "not trusted")
    standing |= dict.fromkeys(trust.trusted_keys, "trusted")
    standing |= dict.fromkeys(trust.distrusted_keys, "distrusted")
    rows = [("ledger", "", "in use" if k == current else "retired", k) for k in report.ledger_keys]
    rows += [("receipts", str(timeline.signers[k]), word, k) for k, word in standing.items()]
    return [[*cells, f"<code>{_text(key)}</code>"] for *cells, key in rows]


def _section(title: str, headings: Sequence[str], rows: Sequence[Sequence[str]]) -> Iterator[str]:
    """A browser does not lay out a closed group, so ten thousand rows open quickly."""
    if rows:
        yield f"<h2>{title}</h2>"
    for start in range(0, len(rows), _ROWS_PER_GROUP):
        group = rows[start : start + _ROWS_PER_GROUP]
        body = _row("th", headings) + "".join(_row("td", cells) for cells in group)
        table = f'<div class="scroll"><table>{body}</table></div>'
        label = f"{headings[0]} {group[0][0]} to {group[-1][0]}"
        yield f"<details><summary>{label}</summary>{table}</details>" if start else table


def _row(tag: str, cells: Iterable[str]) -> str:
    return f"<tr>{''.join(f'<{tag}>{cell}</{tag}>' for cell in cells)}</tr>"


def _text(value: object) -> str:
    return html.escape(visible(str(value)))


def _id(identifier: str | None) -> str:
    if not identifier:
        return ""
    return f'<code title="{_text(identifier)}">{_text(short(identifier))}</code>'


def _time(at_ms: int) -> str:
    return f"<time>{write_time(at_ms)[:19].replace('T', ' ')}</time>"
