"""A Fleet for a command, from files or from one list of a cluster."""
