"""An audit's CPU time and memory at 1,000 and 10,000 promotions: `python -m benchmarks.audit`.

Each receipt of these stores repeats the same scores, so each promotion after the first is an
exception. That is the worst case for memory.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from . import stores

SIZES = [1_000, 10_000]
MOST_GROWTH = 1.5  # Of the cost of one promotion, from the smaller store to the larger.


def cost(*words: str | Path) -> tuple[float, float]:
    """Run the command line. Returns its CPU seconds and its peak resident megabytes."""
    command = [sys.executable, "-m", "ruflo_flywheel", *words]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    assert process.returncode == 0, command
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def audit(root: Path) -> tuple[float, float]:
    """Audit a store on one core, with all its events and exceptions as JSON."""
    options = "--workers", "1", "--json", "--ledger-key", stores.LEDGER_KEY
    return cost("audit", *options, "--project-root", root)


def main() -> int:
    """Print the table, and fail if time or memory grows faster than history."""
    # A child's peak includes this process's size, so the stores are built in another.
    stores.STORES.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=stores.STORES) as empty:
        build = f"build('criteria', {SIZES}); new_store(Path({empty!r}), 'criteria')"
        subprocess.run(
            [sys.executable, "-c", f"from {stores.__name__} import *; {build}"], check=True
        )
        first = audit(Path(empty))
    costs = [audit(stores.STORES / f"criteria-{size}") for size in SIZES]
    print("| Promotions | CPU s | Peak MB | ms for each | kB for each |\n|--:|--:|--:|--:|--:|")
    each = []
    for size, (seconds, megabytes) in zip(SIZES, costs, strict=True):
        each.append((1000 * (seconds - first[0]) / size, 1000 * (megabytes - first[1]) / size))
        cells = f"{seconds:.1f} | {megabytes:.0f} | {each[-1][0]:.2f} | {each[-1][1]:.1f}"
        print(f"| {size:,} | {cells} |")
    return any(large > MOST_GROWTH * small for small, large in zip(*each, strict=True))


if __name__ == "__main__":
    sys.exit(main())
