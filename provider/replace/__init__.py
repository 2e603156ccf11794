"""Plans which Node to move to which group. It does no I/O: `scaling/mover.py` reads and writes for it."""
