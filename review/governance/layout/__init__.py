"""The governance report in words, tables and charts, for the PDF, the page and the terminal."""
