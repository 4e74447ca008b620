"""The design of each study, and its stored results. What trains lives in `training`."""
