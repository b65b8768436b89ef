"""GitHub as a source: webhooks and polls say what to read, and chores read it."""
