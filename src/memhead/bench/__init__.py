"""Experiments that compare heads. Internal: only the command uses them."""
