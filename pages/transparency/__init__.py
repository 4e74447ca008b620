"""The Transparency page. It needs no login, and shows nothing that was uploaded here."""
