"""What every figure is computed from: the table of studies, periods, intervals and drift."""
