"""Rules 1, which release 1.0 decided by. They are frozen: old history is audited against them.

Only the wording of a term's `reason` may change. Later rules call what they keep of these.
"""
