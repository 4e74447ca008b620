"""What the governance report computes."""
