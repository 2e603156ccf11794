"""Merges what is known about a group into the node that it would produce."""
