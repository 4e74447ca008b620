"""Simulated sites, for the demo, the studies and the benchmark."""
