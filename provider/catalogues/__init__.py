"""What each cloud's machine types are, by name, with no credentials. docs/reference/catalogues.md has more."""
