"""The stated limits on a model's size. docs/limits.md explains them."""

FORMULA_CHARACTERS = 200_000
FORMULA_NESTING = 40
DEGREE = 30
# Columns of one cross-product matrix, which takes 16 bytes an entry.
COLUMNS = 5_000
# Columns of a penalised fit to wide data, which needs no such matrix.
WIDE_COLUMNS = 1_000_000
MODEL_FILE_BYTES = 1 << 30
