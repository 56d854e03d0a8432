"""Reading earlier transactions through a state's indexes, which may point at the wrong place."""

import pytest
from msgspec import Raw
from msgspec.structs import replace

from faultsuite.selftest.stage.world import simulated
from ruflo_flywheel.core.history import UnreadableReceipt, payload_of
from ruflo_flywheel.core.records import Malformed

WORLD = simulated().create()
FIRST, SECOND = WORLD.advance(1), WORLD.advance(2)
HISTORY = WORLD.history()


def misdirected(table, wrong, right):
    rows = getattr(HISTORY.state, table)
    return HISTORY._replace(
        state=replace(HISTORY.state, **{table: rows.put(wrong, rows.get(right))})
    )


@pytest.mark.parametrize(
    "read",
    [lambda history: history.copies(FIRST), lambda history: history.copy_signed_by(FIRST, None)],
)
def test_one_receipt_is_never_taken_for_another(read):
    with pytest.raises(Malformed) as caught:
        read(misdirected("copies", (0, 0), (1, 0)))
    assert caught.value.offset == HISTORY.state.copies.get((1, 0))


def test_one_epoch_is_never_taken_for_another():
    with pytest.raises(Malformed) as caught:
        misdirected("epochs", 1, 2).epoch(1)
    assert caught.value.offset == HISTORY.state.epochs.get(2).offset


@pytest.mark.parametrize(("newest", "epochs"), [(None, [2, 1, 0]), (1, [1, 0]), (3, [])])
def test_epochs_are_read_backwards(newest, epochs):
    assert [epoch.raised.serving_epoch for epoch in HISTORY.epochs(newest)] == epochs


def test_an_epoch_that_never_was_has_no_champion_and_no_trust():
    assert HISTORY.champion_of(3) is None
    with pytest.raises(Malformed, match="the trust of epoch 3"):
        HISTORY.trust_at(3)


def test_a_stored_receipt_whose_time_is_no_time_is_unreadable():
    [copy] = HISTORY.copies(SECOND)
    data = bytes(copy.receipt).replace(b'"issuedAt":"2', b'"issuedAt":"x')
    with pytest.raises(UnreadableReceipt, match=SECOND):
        payload_of(replace(copy, receipt=Raw(data)))
