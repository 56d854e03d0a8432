"""A journal whose authority is a log in object storage, and of which each store is a copy."""
