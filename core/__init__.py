"""Events, identities, settings and the protocols between the parts. No I/O."""
