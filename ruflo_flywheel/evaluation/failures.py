"""Notice a row of a plain table whose run failed, so that a failure is never read as a score."""

import re
from collections.abc import Callable, Collection, Mapping

from ..common.values import Json
from .cells import looks_like_number
from .columns import Column
from .tables import Cells

_ERRORS = (
    *("error", "errors", "errorMessage", "errorMsg", "isError", "hasError", "errored"),
    *("runError", "executionError", "outputsError", "outputError", "resultError", "responseError"),
    *("exception", "exceptionType", "exceptionMessage", "exceptionInfo", "traceback"),
)
_INNER_ERRORS = {name.lower() for name in _ERRORS} - {"errors"}  # A grader may list an answer's.
_HTTP_FAILURE = re.compile(r"(408|429|50[0234]|529)(\.0)?")
_NO_ERROR = {"", "-", "none", "null", "nan", "na", "n/a", "<na>", "no", "false", "ok", "[]", "{}"}
_HOLDERS = {"output", "outputs", "result", "response"}  # Objects that may have an error in them.

# These columns may also say in what way an answer was wrong, which is no failure of the run.
_KINDS_OF_ERROR = (
    "errorType",
    "errorCode",
    "errorKind",
    "failureMode",
    "failureReason",
    "failureType",
)
_NO_FAILED_RUN = re.compile(r"unset|success|passed|.*(wrong|correct|mismatch|assert|hallucinat).*")

_STATUSES = ("status", "state", "runStatus", "runState")
_BAD_STATUS = re.compile(
    r"(?!no).*(error|errored|exception|timeout|timedout)|crash(ed)?|skipped|cancell?ed|aborted"
    r"|killed|interrupted|incomplete|notrun|ratelimit(ed)?"
)
_FAILED = {"failed", "failure", "fail"}
_PASSED = {"passed", "pass"}
_RAN = {"completed", "complete", "finished", "done", "success", "succeeded", "successful", "ok"}

_Test = Callable[[Json], bool]


class Failures:
    """Looks in the columns, such as `error` and `status`, that tell of a failed run.

    `arm` is set where a row is about both policies, which gives `baseline_error` and the like.
    """

    def __init__(self, used: Collection[Column], arm: str = "") -> None:
        def column(name: str) -> Column:
            return Column((), [f"{arm}{name}", f"{name}{arm}"], "")

        kinds = (
            (_ERRORS, _is_an_error),
            (_KINDS_OF_ERROR, _is_of_the_run),
            (_STATUSES, _is_bad),
            (("failed",), _is_true),
        )
        self._columns = [(column(name), test) for names, test in kinds for name in names]
        self._used, self._arm = used, arm
        self._headers: Collection[str] | None = None
        self._found: list[tuple[str, _Test]] = []

    def columns_among(self, headers: Collection[str]) -> list[tuple[str, _Test]]:
        """List each header that could tell of a failure, with the test of its cells."""
        if headers is not self._headers and headers != self._headers:
            self._headers = headers
            found: list[tuple[str, _Test]]
            found = [(h, test) for column, test in self._columns for h in column.matches(headers)]
            if not self._arm:  # MLflow gives each scorer its own.
                found += [(h, _is_an_error) for h in headers if self._of_scorer(str(h))]
            found += [(h, _holds_an_error) for h in headers if self._is_holder(str(h))]
            self._found = [f for f in found if not any(c.matches(f[:1]) for c in self._used)]
        return self._found

    def _is_holder(self, header: str) -> bool:
        name = _letters(header)
        return self._arm in name and name.replace(self._arm, "") in _HOLDERS

    def _of_scorer(self, header: str) -> bool:
        scorer, _, detail = header.rpartition("/")
        value = [f"{scorer}/value"]
        return detail == "error_message" and any(column.matches(value) for column in self._used)

    def of(self, cells: Mapping[str, Json]) -> str | None:
        """Say why a row has no true score, or return None if it has one."""
        for header, tells_of_failure in self.columns_among(cells.keys()):
            is_flat = isinstance(cells, Cells) and header in cells.headers.flat
            if is_flat and tells_of_failure is _holds_an_error:
                continue  # Long answers are never unpacked.
            if tells_of_failure(cells[header]):
                return _failure(header, cells[header])
        return None

    def statuses(self, cells: Mapping[str, Json]) -> list[tuple[str, Json]]:
        """List a row's statuses, each after its header."""
        return [(h, cells[h]) for h, test in self.columns_among(cells.keys()) if test is _is_bad]


def failure_in_doubt(header: str, status: Json) -> str | None:
    """Describe a status of `failed`, which may be that of the run, or of a test that scored 0."""
    return _failure(header, status) if _letters(status) in _FAILED else None


def shows_verdicts(status: Json) -> bool | None:
    """Say whether a status shows that its column holds tests' verdicts, or None if it cannot."""
    word = _letters(status)
    return word in _PASSED if word in _PASSED or word in _RAN else None


def _failure(header: str, cell: Json) -> str:
    if isinstance(cell, Mapping):
        cell = {name: cell[name] for name in _errors_in(cell)} or cell
    way_out = "if that is not about the run, rename the column"
    return f"has {cell!r:.200} in its column {header!r} ({way_out})"


def _letters(cell: Json) -> str:
    return "".join(filter(str.isalnum, str(cell)[:200].lower()))


def _is_true(cell: Json) -> bool:
    return _letters(cell) in ("true", "yes")


def _is_bad(status: Json) -> bool:
    return _BAD_STATUS.fullmatch(_letters(status)) is not None


def _is_of_the_run(kind: Json) -> bool:
    return _is_an_error(kind) and not _NO_FAILED_RUN.fullmatch(_letters(kind))


def _holds_an_error(cell: Json) -> bool:
    return isinstance(cell, Mapping) and bool(_errors_in(cell))


def _errors_in(held: Mapping[str, Json]) -> list[str]:
    return [name for name in held if _letters(name) in _INNER_ERRORS and _is_an_error(held[name])]


def _is_an_error(cell: Json) -> bool:
    """Say whether a cell tells of an error. Most numbers do not, since they may be measured."""
    text = str(cell).strip().lower()
    if looks_like_number(text):
        return _HTTP_FAILURE.fullmatch(text) is not None
    return text not in _NO_ERROR
