"""Tiers of evidence, which are never mixed in one figure."""

from enum import StrEnum


class Tier(StrEnum):
    DEVELOPMENT = "development"
    """Unseen patients of the training sources."""
    EXTERNAL = "external"
    """Sources that nothing was trained or fitted on."""
