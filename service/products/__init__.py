"""Outside products: their registration, and the answers that they send."""
