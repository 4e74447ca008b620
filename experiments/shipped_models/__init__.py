"""Experiments on the shipped models and the registration, run on the corpus."""
