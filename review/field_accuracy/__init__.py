"""How often each model is right at this site, by blind reads and decided reports."""
