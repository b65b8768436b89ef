"""The parts of `firstfault bisect` that touch git, processes and files."""
