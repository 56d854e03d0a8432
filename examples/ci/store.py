"""Answers the workflow's three questions about the store in the current folder.

store.py champion         prints the champion's policy
store.py id RECEIPT       prints the ID in a receipt's file
store.py receipt POLICY   prints the ID of the receipt that would serve exactly this policy,
                          or `champion` if it is the champion already
"""

import json
import sys
from pathlib import Path

from ruflo_flywheel import Flywheel, FlywheelError, read_policy

NAME = None  # For one of several policies, its name.
RECENT_RECEIPTS = 100


def champion() -> str:
    """Return the champion's policy as JSON."""
    return json.dumps(Flywheel.open(".", name=NAME).status().params)


def receipt_id(path: str) -> str:
    """Return the ID of the receipt in a file."""
    return str(json.loads(Path(path).read_bytes())["payload"]["receiptId"])


def receipt_for(path: str) -> str:
    """Choose a promotable receipt for a policy, or else its newest, whose refusal will say why."""
    flywheel = Flywheel.open(".", name=NAME)
    # As text, because in Python 1 equals 1.0, and the order of keys is ignored.
    wanted, status = json.dumps(read_policy(path)), flywheel.status()
    if json.dumps(status.params) == wanted:
        return "champion"
    recent = flywheel.receipts(RECENT_RECEIPTS)
    unused = [found.receipt_id for found in recent if found.state.status != "consumed"]
    for choice in reversed([*unused, *status.promotable_receipts]):
        receipt = flywheel.show(choice).receipt
        if receipt and json.dumps(receipt.params) == wanted:
            return choice
    sys.exit(f"No receipt is for {path} as it was merged. Evaluate it in a pull request.")


if __name__ == "__main__":
    question, *files = sys.argv[1:]
    answer = {"champion": champion, "id": receipt_id, "receipt": receipt_for}[question]
    try:
        print(answer(*files))
    except FlywheelError as error:
        sys.exit(f"Error ({error.code}): {error.reason}")
