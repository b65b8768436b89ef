"""Real tools fail on a small generated project, and their output goes through the whole pipeline."""
