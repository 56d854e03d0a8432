"""ruflo's retrieval policy: its defaults, its bounds, and the settings that its receipts name."""

from ..common.values import JsonObject
from ..core.state import Settings

SETTINGS = Settings(
    gate_version="ruflo.flywheel-gate/v1",
    policy_schema_version="ruflo.retrieval-policy/v2",
    safety_envelope_ref="sha256:03bde5d99cea086804aab7bb635f5d601dacea1c849e43df929c262d9cb29e3a",
)

DEFAULTS: JsonObject = {
    "alpha": 0.5,
    "subjectWeight": 2,
    "mmrLambda": 0.7,
    "bodyWeight": 1,
    "typePenaltyFactor": 1,
}
# With a champion outside these, ruflo's `run` finds no candidate that it may try.
BOUNDS = {
    "alpha": (0.1, 0.9),
    "subjectWeight": (0.1, 10),
    "mmrLambda": (0.3, 0.9),
    "bodyWeight": (0.1, 10),
    "typePenaltyFactor": (0.1, 10),
}
