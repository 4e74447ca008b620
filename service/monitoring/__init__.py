"""What a running site tells those who operate it: logs, readiness and metrics."""
