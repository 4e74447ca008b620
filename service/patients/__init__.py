"""Linking the studies of one patient, where a site allows it, and following them."""
