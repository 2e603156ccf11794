"""Defaults that a flag shows and lower packages use. This imports nothing, so that `--help` stays fast."""

DEFAULT_SPOT_REFUSALS = 3
DEFAULT_JOIN_SECONDS = 600
