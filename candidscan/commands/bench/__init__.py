"""The commands for data sets, evaluations, experiments and the speed benchmark."""
