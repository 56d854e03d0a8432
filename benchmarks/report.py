"""The figures, the targets that they meet or miss, and the plot."""

from collections.abc import Iterator
from typing import NamedTuple

Name = tuple[str, int, str]  # The work, its size in promotions or pairs, and who did it.


class Figure(NamedTuple):
    median_ms: float
    p99_ms: float | None
    peak_mb: float
    samples: int


class Target(NamedTuple):
    """The ratio of two medians, `over` divided by `under`, must lie from `least` to `most`."""

    label: str
    over: Name
    under: Name
    least: float = 0
    most: float = float("inf")


def _lead(label: str, work: str, size: int, who: str, times: float, rival: str = "ruflo") -> Target:
    return Target(f"{label}: {rival} / ours", (work, size, rival), (work, size, who), times)


def _flat(label: str, work: str, who: str) -> Target:
    return Target(f"{label}: 100,000 / new", (work, 100_000, who), (work, 0, who), most=1.25)


TARGETS = [
    _lead("Evaluate and promote under criteria", "promote", 0, "criteria", 4, "MLflow"),
    _lead("Evaluate and promote under criteria", "promote", 0, "criteria", 2),
    _lead("Register and promote on a new store", "promote", 0, "ours", 2),
    _lead("Register and promote at 1,000", "promote", 1_000, "ours", 8),
    Target("Commit and serve: ours / bare", ("commit", 0, "ours"), ("commit", 0, "bare"), most=2),
    _lead("`status` under criteria", "status command", 0, "criteria", 3.3),
    _lead("`status` under ruflo's rule", "status command", 0, "ours", 3.3),
    _lead("`promote` under criteria", "promote command", 0, "criteria", 2.7),
    _lead("Audit under criteria at 1,000", "audit", 1_000, "criteria", 20),
    _flat("Evaluate and promote under criteria", "promote", "criteria"),
    _flat("Register and promote", "promote", "ours"),
    _flat("Commit and serve", "commit", "ours"),
    _flat("`status` under criteria", "status command", "criteria"),
    _flat("`status` under ruflo's rule", "status command", "ours"),
    _flat("`promote` under criteria", "promote command", "criteria"),
    _flat("`promote` of ruflo's receipt", "promote command", "ours"),
]

# The most memory that a piece of work may take, in MB.
MEMORY_TARGETS = {
    "Read 500 MB of JSON Lines": (("long log", 500, "ours"), 200),
}


def tables(figures: dict[Name, Figure]) -> Iterator[str]:
    yield "| Ratio of medians | Measured | Target | Met | Samples |\n|---|--:|--:|---|--:|"
    for label, over, under, least, most in TARGETS:
        if over in figures and under in figures:
            ratio = figures[over].median_ms / figures[under].median_ms
            target = f"≥ {least:,g}" if least else f"≤ {most:g}"
            met = "yes" if least <= ratio <= most else "**no**"
            samples = f"{figures[over].samples} / {figures[under].samples}"
            yield f"| {label} | {_number(ratio)} | {target} | {met} | {samples} |"
    for label, (name, most_mb) in MEMORY_TARGETS.items():
        if name in figures:
            _, _, peak_mb, count = figures[name]
            met = "yes" if peak_mb < most_mb else "**no**"
            yield f"| {label}: peak MB | {_number(peak_mb)} | < {most_mb} | {met} | {count} |"
    yield "\n| Work | Size | Who | Median, ms | 99th, ms | Peak MB | Samples |"
    yield "|---|--:|---|--:|--:|--:|--:|"
    for (work, size, who), (median, p99, peak, samples) in figures.items():
        cells = [work, f"{size:,}", who, _number(median), _number(p99), _number(round(peak))]
        yield f"| {' | '.join(cells)} | {samples} |"


def _number(value: float | None) -> str:
    return "" if not value else f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def plot(figures: dict[Name, Figure], path: str) -> None:
    import matplotlib
    from matplotlib.figure import Figure as Canvas

    matplotlib.rcParams["svg.fonttype"] = "none"
    canvas = Canvas(figsize=(7, 3.6), layout="constrained")
    axes = canvas.subplots()
    for who, label in (("ruflo", "ruflo 3.42.5"), ("ours", "ruflo-flywheel")):
        found = {f"{n[1]:,}": f for n, f in figures.items() if (n[0], n[2]) == ("promote", who)}
        medians = [figure.median_ms for figure in found.values()]
        axes.plot(list(found), medians, marker="o", label=label)
        for point in zip(found, medians, strict=True):
            offset = {"xytext": (0, 7), "textcoords": "offset points", "ha": "center"}
            axes.annotate(_number(point[1]), point, **offset)
    axes.set(yscale="log", xlabel="Promotions already in the store", ylabel="Median, ms")
    axes.set_title("Register and promote one receipt of 100 pairs")
    axes.margins(y=0.15)
    axes.legend()
    canvas.savefig(path, metadata={"Date": None, "Creator": None})
