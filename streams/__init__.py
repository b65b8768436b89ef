"""Pure processors: event and keyed state in; events and deadlines out."""
