"""The base of every record, and the types of its members."""

from typing import Annotated

from msgspec import Meta, Struct

from .canonical import MAX_INTEGER
from .times import LAST_MS

CONTENT_ID_PATTERN = r"^sha256:[0-9a-f]{64}\Z"
ContentId = Annotated[str, Meta(pattern=CONTENT_ID_PATTERN)]
Uuid7 = Annotated[
    str, Meta(pattern=r"^[0-9a-f]{8}-[0-9a-f]{4}-7[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}\Z")
]
Name = Annotated[str, Meta(min_length=1)]
Count = Annotated[int, Meta(ge=0, le=MAX_INTEGER)]
Milliseconds = Annotated[int, Meta(ge=0, le=LAST_MS)]


class Strict(Struct, frozen=True, rename="camel", forbid_unknown_fields=True):
    """The base of every record, nested ones too, since each must refuse unknown members itself."""
