"""Choose one prompt or model from a file that holds several. Nothing is ever guessed."""

from .. import limits
from ..errors import BadInput
from .tables import Variant

_MOST_LISTED = 20
_MOST_VARIANTS = 10_000


class Variants:
    """The variants that a file has shown so far, by index."""

    def __init__(self, source: str) -> None:
        self._source = source
        self._numbers: dict[Variant, int] = {}
        self._by_number: dict[int, Variant] = {}

    def __len__(self) -> int:
        return len(self._by_number)

    def add(self, variant: Variant) -> int:
        """Return a variant's index: the tool's own, or else its order of appearance."""
        number = variant.number
        if number is None:
            number = self._numbers.setdefault(variant, len(self._numbers))
        self._by_number.setdefault(number, variant)
        limits.enforce(len(self), _MOST_VARIANTS, "variants", self._source)
        return number

    def selects(self, choice: str | int, number: int) -> bool:
        """Say whether the user's choice, a label or an index, fits a variant."""
        return str(choice) == str(number) or choice in self._by_number[number].labels

    def only(self, choice: str | int | None, option: str) -> int:
        """Return the one variant that is meant, once the whole file has been read."""
        found = [n for n in self._by_number if choice is None or self.selects(choice, n)]
        if len(found) == 1:
            return found[0]
        if choice is None:
            raise self.refusal("holds several variants")
        problem = "has several variants" if found else "has no variant"
        raise self.refusal(f"{problem} that {option} {choice!r:.80} fits")

    def refusal(self, problem: str) -> BadInput:
        """Make an error that lists the variants and names the options."""
        listed = sorted(self._by_number.items())[:_MOST_LISTED]
        names = ", ".join(f"{number} = {variant.labels[0]!r:.100}" for number, variant in listed)
        return BadInput(
            "variant_needed",
            f"{self._source} {problem}: {names}. Choose with --baseline-variant and "
            "--candidate-variant, by label or by index.",
        )
