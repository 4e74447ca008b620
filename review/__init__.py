"""What the app stores: accounts, analyses and reports."""
