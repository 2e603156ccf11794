"""Measures the server against a do-nothing one. docs/performance.md gives the method."""
