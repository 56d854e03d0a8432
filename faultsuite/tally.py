"""How a job is set up, and how it counts."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from random import Random
from typing import NamedTuple

from ruflo_flywheel import FlywheelError


class Violation(Exception):
    """A promise was broken."""


class Enough(BaseException):
    """A job ends at its first violation, which its replay command then gives again."""


def require(holds: object, problem: str) -> None:
    if not holds:
        raise Violation(problem)


class Settings(NamedTuple):
    folder: Path
    seed: int = 1
    long: bool = False
    planted: str | None = None

    def rng(self, *labels: object) -> Random:
        return Random(repr((self.seed, *labels)))


@dataclass
class Tally:
    cases: int = 0
    kills: int = 0
    crash_states: set[bytes] = field(default_factory=set)
    violations: list[str] = field(default_factory=list)
    crashed: bool = False  # The violation was an exception that nothing raises on purpose.
    skipped: str | None = None
    caught_by: str | None = None
    cpu_s: float = 0

    @contextmanager
    def case(self, label: str) -> Iterator[None]:
        """An exception of any kind is a violation: the product has only typed answers."""
        self.cases += 1
        try:
            yield
        except Exception as error:
            problem = str(error) if isinstance(error, Violation) else repr(error)
            self.violations.append(f"{label}: {problem}")
            self.crashed = not isinstance(error, Violation | FlywheelError)
            raise Enough from None


Job = Callable[[Settings, Tally], None]
