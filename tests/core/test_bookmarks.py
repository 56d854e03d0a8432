"""The state marks the epochs of each policy, and the receipts that compared each two."""

from functools import reduce

import pytest
from msgspec import Raw
from msgspec.structs import replace

from faultsuite.selftest.stage.fixtures import policy
from faultsuite.selftest.stage.world import ORDER, simulated
from ruflo_flywheel.common.exact import exact_id
from ruflo_flywheel.core.bookmarks import (
    comparisons_of,
    past_of,
    receipts_before_reset,
    with_bookmarks,
)
from ruflo_flywheel.core.history import payload_of
from ruflo_flywheel.core.replay import EMPTY
from ruflo_flywheel.core.requests import stored_receipt
from tests.support.journals import transactions


def eventful():
    """List each request of a store with the states before and after it."""
    world = simulated().create()
    for number, wins in [(1, 2), (2, 2), (1, 3), (1, 24)]:
        receipt_id = world.submit(number, wins=wins)
    assert world.promote(receipt_id)  # Transaction 6, epoch 1.
    for epoch in (0, 1, 0):
        assert world.flywheel.rollback(epoch, **ORDER)
    assert world.flywheel.reset_evidence(**ORDER)  # Transaction 10.
    world.advance(1, wins=30)
    requests, states = zip(*((t.intent.request, s) for t, s in transactions(world)), strict=True)
    return list(zip([EMPTY, *states], requests, states, strict=False))


STORY = eventful()
COMPARED = payload_of(stored_receipt(STORY[1][1]))


def marked(count, story=STORY):
    """Mark the first transactions afresh."""

    def mark(state, transaction):
        before, request, after = transaction
        return with_bookmarks(before, request, replace(after, bookmarks=state.bookmarks))

    return reduce(mark, story[:count], EMPTY)


@pytest.mark.parametrize(
    ("count", "first", "second"),
    [
        (5, (0, None, None), (None, None, None)),
        (6, (0, None, None), (1, None, None)),
        (7, (0, None, None), (1, 2, None)),
        (8, (0, 3, None), (1, 2, 3)),
        (9, (0, 3, 4), (1, 4, 3)),
        (12, (0, 3, 4), (5, 4, 5)),
    ],
)
def test_a_policy_is_admitted_rolled_back_and_returned(count, first, second):
    state = marked(count)
    assert [past_of(state, exact_id(policy(number))) for number in (0, 1)] == [first, second]


@pytest.mark.parametrize(
    ("count", "ordinals", "before_reset"),
    [(1, [], 0), (2, [0], 0), (9, [3, 2, 0], 0), (10, [], 4), (11, [4], 4)],
)
def test_the_looks_at_a_candidate_go_back_to_the_last_reset(count, ordinals, before_reset):
    state = marked(count)
    assert [*comparisons_of(state, COMPARED.baseline_ref, COMPARED.candidate_id)] == ordinals
    assert receipts_before_reset(state) == before_reset


@pytest.mark.parametrize("junk", [b"{}", b'{"payload":{"baselineRef":"\xff"}}'])
def test_a_registration_that_holds_no_receipt_marks_nothing(junk):
    before, request, after = STORY[1]
    state = marked(2, [STORY[0], (before, replace(request, receipt=Raw(junk)), after)])
    assert state.bookmarks.changes() == marked(1).bookmarks.changes()


def test_another_copy_of_a_receipt_is_no_new_look():
    _, request, state = STORY[1]
    assert with_bookmarks(state, request, state) is state
