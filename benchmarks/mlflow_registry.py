"""Times MLflow's prompt registry on SQLite, in MLflow's own venv: one JSON request to a line."""

import json
import resource
import sys
import time

import mlflow


def publish(name: str, template: str) -> int:
    """Register a version of a prompt, and move the alias to it."""
    version = mlflow.genai.register_prompt(name, template).version
    mlflow.genai.set_prompt_alias(name, "production", version)
    return version


for number, line in enumerate(sys.stdin):
    request, name = json.loads(line), f"prompt-{number}"
    if number == 0:
        mlflow.set_tracking_uri(f"sqlite:///{request['root']}/mlflow.db")
    publish(name, "The first version.")  # Like a new store, the prompt has a champion already.
    started = time.perf_counter()
    version = publish(name, request["receipt"])
    ms = 1000 * (time.perf_counter() - started)
    assert version == 2
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    peak_mb = peak / (2**20 if sys.platform == "darwin" else 2**10)
    print(json.dumps({"ms": ms, "peakMb": peak_mb}), flush=True)
