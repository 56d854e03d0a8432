"""Small stores that earlier releases wrote, kept in `images/`. Nothing can write them again.

format-1             By 1.0, under ruflo's rule, at epoch 1 with one test spent. Two receipts are
                     pending: the first fails only the next test, and the second passes it.
format-2             The same, by 1.1.
format-2-approvals   By 1.1, under criteria. One receipt lacks only the approval of `first`.
format-2-remote      As format-2, but the objects of its remote, and its `flywheel.toml`.
"""

import json
from importlib.resources import files

from .fleet import CONFIG, Fleet, Machine
from .world import JOURNAL, POINTER, PROOF, WITNESS, World


def from_old_store(world: World, name: str) -> list[str]:
    """Give an empty world the store of this name, and return the IDs of its pending receipts."""
    image = _image(name)
    world.create()  # For the ledger key, the fence and the folders.
    for path in (JOURNAL, WITNESS, POINTER, PROOF):
        world.put(path, image[path].encode() if path in image else None)
    world.forget_handle()
    return _pending(world)


def at_an_old_remote(fleet: Fleet) -> tuple[Machine, str]:
    """Give a fleet 1.1's remote. Returns a checkout, and a receipt that is ready to be promoted."""
    image = {name: text.encode() for name, text in _image("format-2-remote").items()}
    fleet.config = image.pop(CONFIG)
    fleet.objects |= image
    machine = fleet.checkout(fleet.config)
    return machine, _pending(machine)[1]


def _image(name: str) -> dict[str, str]:
    return dict(json.loads(files(__package__).joinpath("images", f"{name}.json").read_bytes()))


def _pending(world: World) -> list[str]:
    receipts = world.open().replay().receipt_states
    return [receipt.receipt_id for receipt in receipts if receipt.status == "evaluated"]
