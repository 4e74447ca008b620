"""Groups of studies in which a model fails more often than in the rest."""
