"""From policies and scores to a receipt. Nothing here can change a store."""
