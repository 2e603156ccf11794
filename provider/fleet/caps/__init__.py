"""Every reason for which a group's max is lower than its annotation says."""
