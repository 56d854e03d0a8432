"""The kinds of fault. `runner` gathers their jobs into families."""
