"""An envelope's patterns match as Python's own do, and never consult a clock."""

import random
import re

import pytest

from ruflo_flywheel.receipts.criteria.bounded_envelope import envelope_violation
from ruflo_flywheel.receipts.criteria.patterns import Pattern, UnboundedPattern

SINGLES = ["a", "b", "A", ".", r"\w", r"\s", "[^a]", "[a-é]", "é", r"\n"]
PLACES = ["^", "$", r"\b", r"\B", r"\A", r"\Z", "(?<=a)", "(?<!a.)", r"(?<=\bb)", "(?!)", ""]
GROUPS = ["(", "(?:", "(?=", "(?!", "(?i:", "(?s:", "(?m:"]
REPEATS = ["", "", "", "*", "+", "?", "*?", "{2}", "{1,2}", "{2,}", "{0}"]


def free(steps):
    pass


def drawn(chance, levels):
    def part():
        if levels and chance.random() < 0.4:
            choices = [drawn(chance, levels - 1) for _ in range(chance.randint(1, 2))]
            return f"{chance.choice(GROUPS)}{'|'.join(choices)}){chance.choice(REPEATS)}"
        if chance.random() < 0.3:
            return chance.choice(PLACES)
        return chance.choice(SINGLES) + chance.choice(REPEATS)

    return "".join(part() for _ in range(chance.randint(1, 3)))


def test_it_agrees_with_re():
    chance, matched = random.Random(0), 0
    for _ in range(1_000):
        source = chance.choice(["", "", "(?i)", "(?a)"]) + drawn(chance, 2)
        pattern = Pattern(source, free)
        for size in range(r"\B" in source, 7):  # Pythons differ on \B in an empty text.
            text = "".join(chance.choices("aabA é\n", k=size))
            assert pattern.is_in(text) == bool(re.search(source, text)), (source, text)
            matched += pattern.is_in(text)
    assert 2_000 < matched < 5_000


def test_every_python_gives_the_same_answers_in_the_same_steps():
    chance, steps, matched = random.Random(1), [], 0
    for _ in range(300):
        pattern = Pattern(drawn(chance, 2), steps.append)
        matched += sum(map(pattern.is_in, ["", "ab A", "é\nb", "aab aab" * 30]))
    assert (matched, sum(steps)) == (587, 229_364)
    assert Pattern(r"\\z", free).is_in(r"\z") and not Pattern(r"\B", free).is_in("")
    with pytest.raises(UnboundedPattern):
        Pattern(r"a\z", free)


def violation(pattern, text):
    return envelope_violation({"properties": {"k": {"pattern": pattern}}}, {"k": text})


@pytest.mark.parametrize("pattern", [r"^(\w+\s?)*$", r"^(a|a|\s)*$"])
def test_a_pattern_that_would_backtrack_for_ever_gets_its_true_answer(pattern):
    assert "does not match" in violation(pattern, "aaaaaaa " * 8 + "!")
    assert violation(pattern, "aaaaaaa " * 8) is None


@pytest.mark.parametrize("pattern", [r"(?s)^((?!secret).)*$", r"(?i)^(?![\s\S]*\bsecret\b)"])
def test_the_longest_prompt_can_be_searched_for_a_word(pattern):
    prompt = "Answer the question in a sentence.\n" * 29_000
    assert violation(pattern, prompt) is None
    assert "does not match" in violation(pattern, f"{prompt} secret")


def test_every_machine_gives_up_at_the_same_length():
    assert violation("^(ab)*$", "ab" * 15_000) is None
    assert "take over 2,000,000 steps" in violation("^(ab)*$", "ab" * 50_000)
