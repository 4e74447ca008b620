"""The review loop: reports, blind reads, diagnoses, patterns, field accuracy and governance."""
