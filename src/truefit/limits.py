"""The stated limits on size. docs/limits.md explains them."""

FORMULA_CHARACTERS = 200_000
FORMULA_NESTING = 40
DEGREE = 30
# Columns of one cross-product matrix, which takes 16 bytes an entry.
COLUMNS = 5_000
# Columns of a penalised fit to wide data, which needs no such matrix.
WIDE_COLUMNS = 1_000_000
MODEL_FILE_BYTES = 1 << 30
STACK_BYTES = 4 << 30  # the cross-product matrices of all groups, or of one window's rows
WORKBOOK_BYTES = 1_000_000_000  # unpacked
SHEET_CELLS = 30_000_000  # in the rectangle around a sheet's values, which is held in memory whole
LINE_BYTES = 64 << 20
