"""Experiments on the tools for data sets: the duplicate finder and the metadata extractors."""
