"""Every reason for which a group's max is lower than its annotation says, one module each.

A new reason is a module that returns a `Cap`, a `Cause` in `cap.py`, and a line in `registry.find_caps`.
"""
