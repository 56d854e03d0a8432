"""What a caller says about a scorer and how to run it."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import Executor

from msgspec import Struct

from ... import limits
from ...common.values import Json, JsonObject
from ...inputs.arguments import is_within, require
from ...inputs.files import FilePath

Function = Callable[[JsonObject, Json], object]
Scorer = Function | Sequence[str]

_MOST_THREADS = 256
_MOST_SUBMITTED = 2 * limits.PAIRED_TASKS
_SUBMITTED_BY_DEFAULT = 1_024
_MOST_RETRIES = 100
_LONGEST_WAIT_S = 1_000_000


class ScorerOptions(Struct, frozen=True, kw_only=True):
    """The fields of an EvaluationInput that concern its scorer. See docs/scorers.md."""

    scorer: Scorer | None = None
    concurrency: int | None = None
    timeout_s: float = limits.SCORER_TIMEOUT_S
    progress: Callable[[int, int], None] | None = None
    retries: int = 0
    retry_wait_s: float = limits.RETRY_WAIT_S
    resume: bool = False
    scorer_version: str | None = None
    score_cache: FilePath | None = None
    executor: Executor | None = None


def calls_at_once(options: ScorerOptions) -> int:
    """Give the number of calls that may be unanswered at one time."""
    default = limits.CONCURRENCY if options.executor is None else _SUBMITTED_BY_DEFAULT
    return options.concurrency or default


def check_scorer_options(options: ScorerOptions) -> None:
    """Raise BadInput for the first option that cannot be used, or that would be ignored."""
    scorer, version, executor = options.scorer, options.scorer_version, options.executor
    most_at_once = _MOST_THREADS if executor is None else _MOST_SUBMITTED
    unusable_without_scorer = (options.retries, options.resume, version, options.score_cache)
    require(
        scorer is None or callable(scorer) or _is_command(scorer),
        'The scorer must be a function, or a command such as ["python", "score.py"].',
    )
    require(
        options.concurrency is None or is_within(options.concurrency, int, 1, most_at_once),
        f"The concurrency must be 1 to {most_at_once:,}.",
    )
    require(
        is_within(options.timeout_s, float, 0.001, _LONGEST_WAIT_S),
        "The timeout must be 0.001 to 1,000,000 s.",
    )
    require(
        options.progress is None or callable(options.progress),
        "progress must be a function of the calls done and their total.",
    )
    require(is_within(options.retries, int, 0, _MOST_RETRIES), "The retries must be 0 to 100.")
    require(
        is_within(options.retry_wait_s, float, 0, _LONGEST_WAIT_S),
        "The wait before a retry must be 0 to 1,000,000 s.",
    )
    require(isinstance(options.resume, bool), "resume must be True or False.")
    require(
        version is None or (isinstance(version, str) and version.strip()),
        'The scorer version must be a name, such as "judge-3".',
    )
    require(
        options.score_cache is None or _is_word(options.score_cache),
        "The score cache must be the path of a folder.",
    )
    require(
        executor is None or callable(getattr(executor, "submit", None)),
        "The executor must be a concurrent.futures.Executor.",
    )
    require(
        not hasattr(executor, "get_executor"),
        "The executor is a client of a cluster. Give client.get_executor().",
    )
    require(
        scorer is not None or (executor is None and not any(unusable_without_scorer)),
        "Retries, resuming, a scorer version, a score cache and an executor need a scorer. "
        "Leave them out when you give scores.",
    )


def _is_command(scorer: object) -> bool:
    if isinstance(scorer, str) or not isinstance(scorer, Sequence):
        return False
    return len(scorer) > 0 and all(map(_is_word, scorer))


def _is_word(value: object) -> bool:
    """Say whether the operating system can take `value` as an argument or a path."""
    return isinstance(value, str | bytes | os.PathLike) and "\0" not in os.fsdecode(value)
