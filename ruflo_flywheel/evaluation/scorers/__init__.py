"""Running a scorer over both policies and every held-out task. `run.py` is the way in."""
