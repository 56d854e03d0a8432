"""Reading a policy from a user's file."""

from ..common.values import JsonObject, parse_json
from ..inputs.files import FilePath, name_of, read_text
from ..receipts.exact_policy import encode_policy


def read_policy(path: FilePath) -> JsonObject:
    """A policy from a JSON file, with its numbers rounded as a receipt will hold them."""
    return encode_policy(parse_json(read_text(path), name_of(path)), name_of(path)).params
