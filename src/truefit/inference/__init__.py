"""Statistics of a fitted model: covariances, tests, intervals and influence."""
