"""The tools that `firstfault mcp` gives a coding agent."""
