"""Every exception that the package raises on purpose. As a rule, a refusal is a result."""

from os import PathLike
from typing import Any

from .redaction import without_private_keys
from .suggestions import Command


class FlywheelError(Exception):
    """The base of every error. `code` is stable; `reason` says what happened, and what to do."""

    exit_code = 2
    receipt: bytes | None = None  # An evaluation's finished receipt, if the store did not take it.

    def __init__(self, code: str, reason: str) -> None:
        self.code = code
        self.reason = without_private_keys(reason)
        super().__init__(self.reason)

    def __reduce__(self) -> tuple[object, ...]:
        # Subclasses take other arguments, and errors must cross a process pool intact.
        return BaseException.__new__, (type(self), self.reason), self.__dict__


class Refused(FlywheelError):
    """A refusal, from `raise_if_refused` or an order with no confirmation. It has the `result`."""

    exit_code = 1

    def __init__(self, result: Any) -> None:
        super().__init__(result.code, result.reason)
        self.result = result


class BadInput(FlywheelError):
    """A file, key or argument cannot be used. Nothing was changed."""


class InvalidReceipt(BadInput):
    """A receipt is malformed, or does not verify. `field` is the path of the value at fault."""

    def __init__(self, code: str, field: str, problem: str, source: str = "receipt") -> None:
        super().__init__(
            code,
            f"{source}: {field} {problem}. A receipt cannot be corrected: "
            "use the original file, or evaluate the candidate again.",
        )
        self.field = without_private_keys(field)
        self.problem = without_private_keys(problem)


class ScorerFailed(BadInput):
    """The scorer crashed, timed out or gave no number on `task_id`, so no receipt was made.

    `kept_calls` is the number of finished calls that resuming the evaluation will not repeat.
    """

    def __init__(self, task_id: str, arm: str, problem: str, kept_calls: int = 0) -> None:
        reason = (
            f"The scorer failed on task {task_id!r} with the {arm} policy: {problem}. "
            "No receipt was made. Fix the scorer or the task, and evaluate again."
        )
        if kept_calls:
            reason += (
                f" Finished calls were kept ({kept_calls:,}): to make only the others, "
                "add --resume (in Python, resume=True)."
            )
        super().__init__("scorer_failed", reason)
        self.task_id = task_id
        self.kept_calls = kept_calls


class StoreDamaged(FlywheelError):
    """The store cannot be believed from `offset` of `file` on."""

    exit_code = 3

    def __init__(
        self, code: str, file: str | PathLike[str], offset: int, problem: str, remedy: str = ""
    ) -> None:
        remedy = remedy or restore_from_backup()
        super().__init__(code, f"{file}, offset {offset}: {problem}. {remedy}")
        self.file = str(file)
        self.offset = offset
        self.problem = problem
        self.remedy = remedy


def newer_format(file: str | PathLike[str], what: str, version: int, known: int) -> StoreDamaged:
    """Return the error for something that a later release wrote. It is never repaired."""
    problem = f"{what} has format {version}, and this release reads only up to {known}"
    return StoreDamaged("newer_format", file, 0, problem, "Upgrade ruflo-flywheel.")


def missing_extra(what: str, extra: str) -> BadInput:
    """Return the error for something whose library is not installed."""
    # The project is not on PyPI, so its bare name could fetch someone else's code.
    return BadInput(
        "missing_extra",
        f"{what} needs the extra `{extra}`. Install ruflo-flywheel again with it, from the same "
        f'source. In its folder, that is `pip install ".[{extra}]"`.',
    )


def restore_from_backup() -> str:
    """Return the remedy for damage that has no other."""
    return (
        f"Run `{Command('repair --from BACKUP')}` to restore it with nothing lost. "
        "If no backup covers it, add --accept-loss, and still give your newest backup."
    )


class StoreBusy(FlywheelError):
    """Someone else held the lock for too long. Repeating the call is safe."""

    exit_code = 4


class StorageFailed(FlywheelError):
    """The operating system refused an operation. Repeating the call is safe."""

    exit_code = 4
