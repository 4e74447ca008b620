"""The synthetic files that the manual's tutorials use. None is made from anyone's scan."""
