"""Writes groups from a group: one for each type, zone and market."""
