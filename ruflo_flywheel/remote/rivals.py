"""Finding what a remote holds that a history leaves out, as it may after a bucket is restored."""

from io import BytesIO

from ..core.publication import MAX_PUBLICATION_BYTES
from ..core.state import State
from ..storage.inventory import Inventory, intents_in
from ..suggestions import Command
from .objects import CLOSED, Objects, remote_of
from .publishing import verified_publication


def left_out(objects: Objects, generation: int, ours: Inventory, state: State) -> list[int]:
    """List the objects of a generation that a history neither holds nor has given up."""
    log, numbers = objects.log(generation), list[int]()
    for number in reversed(log.after(0)):
        data = log.get(number)
        if data is None or data == CLOSED:
            continue
        intent = next(intents_in(BytesIO(data)), None)
        if intent is None or intent.number != number:
            if generation >= remote_of(state).generation and number > state.transaction_count:
                numbers.append(number)
        elif ours.holds(intent):
            break  # The chain makes it stand for all before it.
        elif not ours.accounts_for(intent):
            numbers.append(number)
    return numbers[::-1]


def require_no_rival(objects: Objects, ours: Inventory, state: State) -> None:
    """Raise StoreDamaged if another generation, or a publication, shows another history."""
    remedy = f"`{Command('repair --accept-loss')}` keeps one history, and lists what it gives up."
    own = remote_of(state).generation
    for generation in objects.all_generations():
        if generation != own and (numbers := left_out(objects, generation, ours, state)):
            problem = "this transaction is not in the copy's history"
            raise objects.log(generation).damaged(numbers[0], problem, remedy)
    publications, newest = objects.publications, remote_of(state).publications
    for number in [number for number in publications.after(0) if number <= newest][-1:]:
        found = verified_publication(publications.get(number, MAX_PUBLICATION_BYTES), state, 0)
        if not found or found.number > newest or not (serving := found.state.serving):
            continue
        epoch = found.state.active.serving_epoch
        is_given_up = found.number < newest and epoch < state.repaired_epoch
        if serving.chain not in ours.chains and not is_given_up:
            problem = f"followers were given an epoch {epoch} that is not in the copy's history"
            raise publications.damaged(number, problem, remedy)
