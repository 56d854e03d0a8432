"""A review as Markdown, for a pull request.

A user's text stands only in code spans and fenced blocks, where nothing becomes a link, a mention
or HTML. Each part has a share of the bytes, so that the whole fits in one comment on GitHub.
"""

import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence

from ..common.text import clipped, counted, visible
from ..display.excerpt import Line, excerpt
from ..evidence.findings import ReviewedMetric, TaskDifferences
from ..evidence.verdicts import chosen_metrics, metric_cells
from . import wording
from .model import ReviewFacts

# With the headings these stay under 60,000. GitHub takes 65,536, and the caller may add some.
_OBSTACLE_BYTES, _CHANGE_BYTES, _METRIC_BYTES = 6_000, 18_000, 14_000
_TASK_BYTES, _FACT_BYTES, _TERM_BYTES = 8_000, 4_000, 4_000
_MOST_CHANGED_LINES = 400
_MOST_SLICES = 20
_MOST_TASKS = 5


def markdown_lines(review: ReviewFacts) -> Iterator[str]:
    """Yield the review. The verdict comes first, and the details are folded away."""
    yield from [f"### {wording.headline(review)}", "", wording.standing(review)]
    if review.next_command:
        yield f"To promote it: {_command(review.next_command)}"
    if review.obstacles or review.cautions:
        yield from ["", "```text", *_fitted(_obstacles(review), _OBSTACLE_BYTES), "```"]
    if review.epoch and review.epoch.reason:
        yield from ["", f"Reason: {_code(review.epoch.reason, 200)}"]
    if review.receipt and review.receipt.approvals:
        yield from ["", f"Approvals: {_code(review.receipt.approvals.in_words(), 200)}"]
    yield from _change(review)
    if review.metrics:
        yield from _metrics(review.metrics, review.show_command)
    if review.tasks:
        yield from ["", "#### Tasks"]
        yield from _fitted((line for t in review.tasks for line in _tasks(t)), _TASK_BYTES)
    yield from ["", "<details><summary>Details</summary>", ""]
    facts = (f"- {label}: {_code(text, 300)}" for label, text in wording.facts(review))
    yield from _fitted(facts, _FACT_BYTES)
    if review.terms:
        yield from ["", *_fitted(_terms(review), _TERM_BYTES)]
    yield from ["", "</details>"]


def _obstacles(review: ReviewFacts) -> Iterator[str]:
    cautions = (caution.line for caution in review.cautions)
    for line in (*cautions, *(f"{term.code}: {term.reason}" for term in review.obstacles)):
        text = clipped(visible(line), 1_200)
        # A line that is indented by four spaces cannot close the fence.
        yield from textwrap.wrap(text, 96, subsequent_indent="    ", break_on_hyphens=False)


def _change(review: ReviewFacts) -> Iterator[str]:
    lines, cut = excerpt(review.changes or (), _MOST_CHANGED_LINES, _CHANGE_BYTES)
    yield from ["", f"#### {wording.change_title(review)}"]
    if lines:
        yield from ["", "```diff", *map(_mark_first, lines), "```"]
    if note := wording.change_note(review, cut=cut, code=_command):
        yield from ["", note]


def _mark_first(line: Line) -> str:
    """Move a line's mark to the margin, where it gives the line its colour.

    Every line then begins with a mark or with four spaces, so none can close the fence.
    """
    if line.kind != "context" and line.text.startswith(" "):
        return f"{line.text[2]}  {line.text[3:]}"
    return line.text


def _metrics(metrics: Sequence[ReviewedMetric], show_command: str) -> Iterator[str]:
    chosen = chosen_metrics(metrics, _MOST_SLICES)
    if sum(_size(_metric(row)) for row in chosen) > _METRIC_BYTES:
        chosen = [row for row in chosen if row.slice is None or not row.passed]
    yield from ["", "#### Evidence", ""]
    yield "| Metric | Tasks | Baseline | Candidate | Difference | Interval | Verdict |"
    yield "|---|--:|--:|--:|--:|---|---|"
    yield from _fitted(map(_metric, chosen), _METRIC_BYTES)
    if left_out := len(metrics) - len(chosen):
        yield from ["", f"{_command(show_command)} has {counted(left_out, 'more slice')}."]


def _metric(row: ReviewedMetric) -> str:
    *figures, verdict = metric_cells(row)
    name = f"{row.role.capitalize()} {_code(row.metric)}"
    if row.slice:
        name = f"&emsp;{_code(row.slice)}"
    elif row.better == "lower":
        name += " (lower is better)"
    return _row(name, *figures, verdict if row.passed else f"**{verdict}**")


def _tasks(tasks: TaskDifferences) -> Iterator[str]:
    yield from ["", f"By {_code(tasks.metric)}: {wording.tally(tasks)}."]
    if tasks.worst:
        yield from ["", "| Worst task | Baseline | Candidate | Difference |", "|---|--:|--:|--:|"]
    for task in tasks.worst[:_MOST_TASKS]:
        yield _row(_code(wording.task_name(task)), *wording.task_cells(task))


def _terms(review: ReviewFacts) -> Iterator[str]:
    yield from ["| Term | Holds | Expected | Actual |", "|---|---|---|---|"]
    for term in review.terms:
        values = map(_code, wording.term_values(term))
        yield _row(_code(term.term), "yes" if term.holds else "**no**", *values)


def _row(*cells: str) -> str:
    """Make a table's row. A bar would end its cell even inside a code span."""
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def _code(text: str, most_characters: int = 80) -> str:
    """Make a code span that no backtick in the text can end."""
    text = visible(clipped(text, most_characters))
    ticks = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    is_plain = len(ticks) == 1 and text and text == text.strip()
    return f"`{text}`" if is_plain else f"{ticks} {text} {ticks}"


def _command(line: str) -> str:
    return _code(line, 1_000)


def _fitted(lines: Iterable[str], most_bytes: int) -> Iterator[str]:
    """Yield whole lines while they fit, and then say that the rest is left out."""
    for line in lines:
        most_bytes -= _size(line)
        if most_bytes < 0:
            yield from ["", "The rest is left out. The review as text has it."]
            return
        yield line


def _size(line: str) -> int:
    return len(line.encode()) + 1
