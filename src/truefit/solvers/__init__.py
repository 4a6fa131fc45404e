"""One method a file. Each turns a `Problem`, or a `Dataset`, into a `Solution`."""
