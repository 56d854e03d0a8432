"""Gates: the rules that say whether scores show a candidate to be better."""
