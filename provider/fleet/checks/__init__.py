"""Every finding about a group, in one module for each subject.

A new check is a function in the module of its subject, called from the place that has what it needs:

- `group.check_group`, for one group's state and template. Most checks go there.
- `fleet/restrictions.py`, if it needs other groups or the time, and the server should log it too.
- `report.report`, if it is about the whole fleet and only commands show it.

A value that does not parse is reported by the code that reads it.
"""
