"""A result as files. Each says that it is automatic and for research."""
