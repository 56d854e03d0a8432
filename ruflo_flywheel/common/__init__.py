"""What every layer shares: base types, JSON, times, keys and text. No I/O and no clock."""
