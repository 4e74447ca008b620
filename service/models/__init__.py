"""A site's models: what an admin decides about them, and running those in shadow."""
