"""The name and version that exports carry. The wheel takes its version from here."""

NAME = "CandidScan"
VERSION = "0.1.0"
