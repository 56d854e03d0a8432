"""Whether the scores that were given as the baseline's can be the champion's."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from ...common.text import counted, short
from ...receipts.measurements import SCORE
from ..looks import Columns, Look, common_tasks

LEVEL = 0.001
_ROUNDING = 1e-9  # ruflo's receipts keep twelve decimals.
# Fewer tasks than these may agree with a predecessor's scores by chance.
_TELLING_DIFFERENCES = 5
_TELLING_TASKS = 10


class _Record(NamedTuple):
    """One policy's scores in an earlier receipt, and where the new look has the same tasks."""

    policy_ref: str
    columns: Columns
    receipt: Look
    shared: list[tuple[int, int]]

    def pairs(self, look: Look, metric: str) -> Iterator[tuple[float, float]]:
        """Yield each shared task's given baseline score, with the recorded one."""
        given, recorded = look.baseline[metric], self.columns.get(metric) or self.columns[SCORE]
        return ((given[ours], recorded[theirs]) for ours, theirs in self.shared)

    def differences(self, look: Look) -> dict[str, int]:
        """Count, for each metric, the given scores that are not as recorded, until enough tell."""
        # A store that has changed to criteria may call ruflo's one score by any name.
        is_unnamed = self.columns.keys() == {SCORE}
        metrics = [metric for metric in look.baseline if metric in self.columns or is_unnamed]
        counts = {}
        for metric in metrics:
            differing = (1 for a, b in self.pairs(look, metric) if a != b and _differ(a, b))
            counts[metric] = sum(islice(differing, _TELLING_DIFFERENCES))
        return counts


def why_stale(look: Look, champion_ref: str, promotions: Sequence[Look]) -> str | None:
    """Say what shows that a look's baseline scores are not the champion's, if anything does."""
    records = list(_records(look, promotions))
    own = next((record for record in records if record.policy_ref == champion_ref), None)
    from_own = own.differences(look) if own else {}
    if from_own and not any(from_own.values()):
        return None
    for record in records:
        if record.policy_ref != champion_ref and _is_copied(look, record, from_own):
            return (
                f"On {counted(len(record.shared), 'task')}, the baseline's scores are exactly "
                f"those of the former champion {short(record.policy_ref)}. The champion is now "
                f"{short(champion_ref)}."
            )
    return _disagreement(look, own) if own else None


def _records(look: Look, promotions: Sequence[Look]) -> Iterator[_Record]:
    for receipt in promotions:
        names = {look.corpus_version, receipt.corpus_version}
        is_another_set = len(names) == 2 and None not in names
        if not is_another_set and (shared := common_tasks(look.scored, receipt.scored)):
            yield _Record(receipt.candidate_ref, receipt.candidate, receipt, shared)
            yield _Record(receipt.baseline_ref, receipt.baseline, receipt, shared)


def _is_copied(look: Look, record: _Record, from_own: dict[str, int]) -> bool:
    """Say whether the given scores are a predecessor's, in a way that chance does not explain."""
    differences = record.differences(look)
    equal = [metric for metric, count in differences.items() if not count]
    if any(from_own.get(metric, 0) >= _TELLING_DIFFERENCES for metric in equal):
        return True
    is_most = len(record.shared) >= max(_TELLING_TASKS, len(look.scored) / 2)
    # Scores that are all alike, such as a pass on every task, could be anyone's.
    varies = any(len({given for given, _ in record.pairs(look, metric)}) > 1 for metric in equal)
    return is_most and varies and len(equal) == len(differences)


def _disagreement(look: Look, own: _Record) -> str | None:
    """Test the goals. A guardrail such as latency moves with the machine, in honest work too."""
    goals = dict.fromkeys([*own.receipt.goals, *look.goals])
    metrics = [metric for metric in goals if metric in look.baseline and metric in own.columns]
    tasks = [look.scored[ours] for ours, _ in own.shared]
    groups = [look.groups.get(task_id, task_id) for task_id in tasks]
    for metric in metrics:
        pairs = list(own.pairs(look, metric))
        if _p_value(pairs, groups) < LEVEL / len(metrics):
            given, recorded = (math.fsum(arm) / len(pairs) for arm in zip(*pairs, strict=True))
            return (
                f"On {counted(len(pairs), 'task')}, the baseline's {metric} is {given:.4g}, but "
                f"the champion {short(own.policy_ref)} had {recorded:.4g} in the receipt "
                f"{short(own.receipt.receipt_id)}. That is too far apart for chance."
            )
    return None


def _p_value(pairs: Sequence[tuple[float, float]], groups: Sequence[str]) -> float:
    """Test whether two runs have one mean, by z = Σd / √Σd² over groups, on both sides."""
    sums = defaultdict[str, float](float)
    for (given, recorded), group in zip(pairs, groups, strict=True):
        if _differ(given, recorded):
            sums[group] += given - recorded
    spread = math.hypot(*sums.values())
    return math.erfc(abs(math.fsum(sums.values())) / spread / math.sqrt(2)) if spread else 1.0


def _differ(given: float, recorded: float) -> bool:
    return not math.isclose(given, recorded, rel_tol=_ROUNDING, abs_tol=1e-12)
