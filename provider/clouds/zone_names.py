"""Tells from their names alone, without knowing the cloud, that a zone is not in a region."""

import re

_REGIONS_AND_ZONES = (
    (r"[a-z]{2,4}(-[a-z]+)+-\d+", r"[a-z]|(-[a-z0-9]+)+"),  # AWS, as in us-east-1a
    (r"[a-z]+-[a-z]+\d+", r"-[a-z]"),  # GCP, as in europe-west4-a
    (r"[a-z]{2}-[a-z]+", r"-\d"),  # IBM Cloud, as in eu-de-1
)


def is_outside(zone: str, region: str) -> bool:
    """True only if both are named in the style of one cloud whose zones start with their region."""
    return any(
        re.fullmatch(regions, region)
        and re.fullmatch(f"{regions}({zones})", zone)
        and not re.fullmatch(f"{re.escape(region)}({zones})", zone)
        for regions, zones in _REGIONS_AND_ZONES
    )
