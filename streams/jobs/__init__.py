"""The diagnose stage: read each stream, decide which job it belongs to, and give that job's verdict."""
