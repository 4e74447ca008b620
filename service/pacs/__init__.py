"""Studies that come from a PACS by themselves, and the results that go back."""
