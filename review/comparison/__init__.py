"""Two models on the same studies: their paired difference, and where they disagree."""
