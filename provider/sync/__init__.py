"""Keeps the current Fleet: starts the watches and the cloud look-ups that the groups need."""
