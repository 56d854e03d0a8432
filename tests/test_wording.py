"""What the commands say must be what happened."""

from faultsuite.fixtures import key
from faultsuite.world import ORDER


def test_a_rollback_that_changes_nothing_says_so(world):
    world.advance(1)
    assert "is back" in world.flywheel.rollback(0, **ORDER).reason
    again = world.flywheel.rollback(0, **ORDER).reason
    assert "nothing changed" in again and "is back" not in again


def test_trusting_a_distrusted_key_says_that_it_lifts_the_distrust(world):
    signer = key("signer").key_id
    world.flywheel.distrust_key(signer, **ORDER)
    assert "lifts its distrust" in world.flywheel.trust_key(signer, **ORDER).reason
    assert "distrust" not in world.flywheel.trust_key(key("other").key_id, **ORDER).reason
