"""Scoring any model's predictions: from files to per-case counts, figures and an evaluation."""
