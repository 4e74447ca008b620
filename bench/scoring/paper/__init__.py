"""An evaluation as the parts of a paper: its text, its tables and the reporting checklists."""
