"""Everything that travels through the event log, one module per subject."""
