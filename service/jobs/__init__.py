"""The durable queue between taking a study in and analysing it."""
