"""How the built-in pages look: templates, styles, scripts, and panels made ready for them."""
