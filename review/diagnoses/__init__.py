"""Diagnoses imported in bulk, and how the model agrees with them."""
