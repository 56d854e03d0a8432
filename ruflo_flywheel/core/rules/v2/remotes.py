"""Naming the remote whose log is the authority: by order, and anew in a repair."""

from msgspec.structs import replace

from ... import requests as r
from ... import steps as s
from ...state import Remote, State


def use_remote(state: State, order: r.UseRemote) -> list[s.Step]:
    """Give a store its remote, or move it. Generation and publications go on being counted."""
    before = state.remote or Remote("", generation=0, first_publication=0, publications=0)
    if before.url == order.url:
        return []
    return [s.SetRemote(replace(before, url=order.url, first_publication=before.publications + 1))]


def restart_log(state: State, order: r.Repair) -> list[s.Step]:
    """List the step that begins a repair's generation of the log, if the store has a remote."""
    remote, restart = state.remote, order.restart
    if not remote or not restart:
        return []
    generation = max(restart.generation, remote.generation + 1)
    publications = max(restart.highest_publication, remote.publications)
    return [s.SetRemote(replace(remote, generation=generation, publications=publications))]
