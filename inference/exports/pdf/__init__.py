"""PDFs: the A4 pages that all of them share, and the PDF of a result."""
