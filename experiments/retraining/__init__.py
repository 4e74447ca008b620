"""Experiments that train small networks, to learn about evaluation itself."""
