"""The store: its tables, the sinks that fill them and the queries that read them."""
