"""An evaluation's report, as data and as a document."""
