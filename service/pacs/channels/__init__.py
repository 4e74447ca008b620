"""The ways by which images reach the inbox."""
