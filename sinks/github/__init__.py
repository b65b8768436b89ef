"""What the pipeline writes to GitHub."""
