"""Defaults that a flag shows and lower packages use. This imports nothing, so that `--help` stays fast."""

DEFAULT_SPOT_REFUSALS = 3
DEFAULT_JOIN_SECONDS = 600
DEFAULT_REPLACE_AFTER_SECONDS = 900
DEFAULT_REPLACE_TIMEOUT_SECONDS = 1800
DEFAULT_MAX_REPLACEMENTS = 1
