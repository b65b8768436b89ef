"""What is said about some jobs. The comment, the run page, the JSON and the terminal all show it."""
