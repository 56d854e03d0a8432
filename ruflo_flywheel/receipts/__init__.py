"""Receipts: their fields, how they are read, and whether they are true. No I/O and no clock."""
