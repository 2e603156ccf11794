"""Every finding about a group, by subject."""
