"""What a reviewer needs to know of a receipt or an epoch, and three ways to show it.

`model` holds the facts and `wording` the words. `text`, `markdown` and `page` only lay them out.
"""
