"""Scores two policies on every held-out task, and prints the table for `evaluate --scores`.

Run it as `python -m ci.score CHAMPION CANDIDATE`. Any tool that writes scores can take its place.
"""

import csv
import sys

from scorer import score

from ruflo_flywheel import read_policy, read_tasks

champion, candidate = map(read_policy, sys.argv[1:])
table = csv.writer(sys.stdout)
table.writerow(["task", "baseline", "candidate", "style"])
for task_id, task in read_tasks("tasks.jsonl").items():
    table.writerow([task_id, score(champion, task), score(candidate, task), task["style"]])
