"""Evaluating files that were uploaded to the app. They stay in memory."""
