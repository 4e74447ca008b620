"""The pipeline from a scan to an explained result."""
