"""The routes of the built-in pages: who may see what, and where it is read from."""
