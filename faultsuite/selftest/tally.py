"""How a job is set up, and how it counts."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from random import Random
from typing import NamedTuple

from ruflo_flywheel import FlywheelError

from ..disk.simulated import Image


class Violation(Exception):
    """A promise was broken."""


class Enough(BaseException):
    """Ends a job at its first violation, which its replay command then gives again."""


def require(holds: object, problem: str) -> None:
    """Raise Violation unless something holds."""
    if not holds:
        raise Violation(problem)


class Settings(NamedTuple):
    """What every job is given: a scratch folder, the seed, the effort and any planted bug."""

    folder: Path
    seed: int = 1
    long: bool = False
    planted: str | None = None

    def rng(self, *labels: object) -> Random:
        """Return a generator that depends only on the seed and these labels."""
        return Random(repr((self.seed, *labels)))


@dataclass
class Tally:
    """What one job tried, and what it found."""

    cases: int = 0
    kills: int = 0
    crash_states: set[int] = field(default_factory=set)
    violations: list[str] = field(default_factory=list)
    crashed: bool = False  # The violation was an exception that nothing raises on purpose.
    skipped: str | None = None
    caught_by: str | None = None
    cpu_s: float = 0
    image: Image | None = None  # What the simulated disk held, if the violation says.
    kept: Path | None = None  # The folder that holds the violation's files.

    @contextmanager
    def case(self, label: str, image: Image | None = None) -> Iterator[None]:
        """Count one case. An exception of any kind within it is a violation, and ends the job."""
        self.cases += 1
        try:
            yield
        except Exception as error:
            problem = str(error) if isinstance(error, Violation) else repr(error)
            self.violations.append(f"{label}: {problem}")
            self.crashed = not isinstance(error, Violation | FlywheelError)
            self.image = image
            raise Enough from None


Job = Callable[[Settings, Tally], None]
