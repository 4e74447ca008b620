"""Scans and manifests, read from the files people have."""
