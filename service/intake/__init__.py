"""From an upload to stored cases and analyses."""
