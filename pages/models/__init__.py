"""The Models page: what serves, what runs beside it, and how they compare."""
