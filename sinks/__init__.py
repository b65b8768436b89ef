"""Whatever takes events out of the log and into the world."""
