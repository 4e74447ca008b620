"""A running site: its database, accounts, inbox, jobs, PACS connection and monitoring."""
