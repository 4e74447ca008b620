"""Sending a received study's results back to a PACS, unless the site is silent."""
