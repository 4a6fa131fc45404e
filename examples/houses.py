"""Writes the made-up house sales that the README and the docs use: python examples/houses.py FOLDER"""

import sys
from pathlib import Path

import numpy as np

from truefit.sources import write_table

PREMIUMS = {"Centre": 60_000, "Harbour": 25_000, "Hills": 0}


def write_houses(folder: Path, rows: int = 200) -> None:
    rng = np.random.default_rng(7)
    area = rng.uniform(40, 220, rows).round()
    rooms = np.clip(area / 35 + rng.normal(0, 0.8, rows), 1, None).round()
    built = rng.integers(1925, 2024, rows)
    district = rng.choice(list(PREMIUMS), rows)
    days = np.sort(rng.integers(0, 730, rows))
    price = 40_000 + 3_600 * area - 7 * area**2 + 4_000 * rooms + 400 * (built - 1925) + 30 * days
    price += [PREMIUMS[name] for name in district] + rng.normal(0, 18_000, rows)
    price[[17, 88]] = rooms[131] = np.nan
    table = {"price": price.round(-2), "area": area, "rooms": rooms, "built": built, "district": district}
    table["sold"] = np.datetime64("2024-01-01") + days
    folder.mkdir(parents=True, exist_ok=True)
    for name in ("houses.xlsx", "houses.csv"):
        write_table(table, folder / name)


if __name__ == "__main__":
    write_houses(Path(sys.argv[1] if len(sys.argv) > 1 else "."))
