"""Rules 2, which every signed write is decided by. They call what they keep of rules 1."""
