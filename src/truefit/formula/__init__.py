"""From a formula and typed rows to the columns of a model."""
