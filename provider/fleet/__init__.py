"""The immutable picture of all node groups, built from stored objects by pure functions."""
