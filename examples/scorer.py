"""Ranks help articles for one query under one policy, and prints the reciprocal rank of the answer.

ruflo-flywheel runs it once for each task and policy, with {"policy", "task"} on standard input.
"""

import json
import math
import re
import sys
from collections import Counter
from pathlib import Path

ARTICLES = json.loads(Path(__file__).with_name("articles.json").read_text(encoding="utf-8"))


def words(text: str) -> Counter[str]:
    """Count the words of a text."""
    return Counter(re.findall(r"[a-z]+", text.lower()))


def rarity(word: str) -> float:
    """Weigh a word by how few articles hold it."""
    holders = sum(word in words(f"{title} {body}") for title, body in ARTICLES.items())
    return math.log(1 + len(ARTICLES) / (1 + holders))


def score(policy: dict[str, float], task: dict[str, str]) -> float:
    """Return 1 if the right article ranks first, 1/2 if second, and so on."""
    weights = {word: rarity(word) ** policy["rarityPower"] for word in words(task["query"])}

    def relevance(title: str) -> float:
        in_title, in_body = words(title), words(ARTICLES[title])
        return sum(
            weight * (policy["titleWeight"] * in_title[word] + policy["bodyWeight"] * in_body[word])
            for word, weight in weights.items()
        )

    ranking = sorted(ARTICLES, key=relevance, reverse=True)
    return 1 / (ranking.index(task["answer"]) + 1)


if __name__ == "__main__":
    print(score(**json.load(sys.stdin)))
