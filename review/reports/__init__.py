"""Reports of incorrect results: filing, listing and deciding them."""
