"""The forms in which researchers hold their results: one table, arrays, and YOLO's text files."""
