"""The bundle format and the shipped bundles."""
