"""With this folder on PYTHONPATH, a server replaces a lost probe after seconds, not a quarter of an hour."""

from firstfault.streams.incidents.bisection import processor

processor.LOOK_EVERY = 3.0
processor.MAX_LOST = 100  # an outage now outlasts many
