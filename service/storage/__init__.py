"""The database, the stored scans and their backups."""
