"""Runs the probes of `firstfault bisect`: the checkout, the processes, and the saved search."""
