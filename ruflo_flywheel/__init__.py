"""A promotion authority for policies: evidence in, one durable promotion out.

The names in `__init__.pyi`, and `ruflo_flywheel.legacy`, are the public API. All else is private.
"""

import sys
from importlib.machinery import PathFinder
from types import FunctionType

__version__ = "2.0.0"


def __getattr__(name: str) -> object:
    """Import a public name when it is first used. A command uses none, so never reads the stub."""
    if PathFinder.find_spec(name, __path__):  # `from . import limits` asks here first.
        raise AttributeError(f"The module {name} is not imported.")
    import lazy_loader

    from .inputs.door import checks_arguments

    load, _, names = lazy_loader.attach_stub(__name__, __file__)
    member = names if name == "__all__" else load(name)
    if isinstance(member, FunctionType):
        member = checks_arguments(member)
        member.__module__ = __name__  # pickle looks a function up by this.
    globals()[name] = member
    return member


def __dir__() -> list[str]:
    return sys.modules[__name__].__all__
