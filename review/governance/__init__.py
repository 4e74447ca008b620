"""The governance report: how the site did in a period, for those who answer for it."""
