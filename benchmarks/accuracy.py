"""python -m benchmarks.accuracy [FOLDER]: correct digits on NIST's problems, from ../shared by default."""

import sys
import warnings
from pathlib import Path

import numpy as np
import statsmodels.api as sm
from sklearn.linear_model import LinearRegression
from sklearnex.linear_model import LinearRegression as Intelex

import truefit as tf
from tests.oracles import digits
from tests.reference import NIST, nist_set


def row(shared: Path, name: str) -> list[float]:
    x, y, options, certified = nist_set(shared, name)
    intercept, ceiling = options["intercept"], certified["exact_from_float64"]
    powers = np.hstack([x**k for k in range(1, options["degree"] + 1)])
    design = sm.add_constant(powers) if intercept else powers
    model, repeated = (
        tf.fit_xy(x, y, **options),
        tf.fit_xy(np.tile(x, (20_000, 1)), np.tile(y, 20_000), **options),
    )
    peers = [make(fit_intercept=intercept).fit(powers, y) for make in (LinearRegression, Intelex)]
    found = [model.coef, repeated.coef]
    found += [np.append([peer.intercept_] * intercept, peer.coef_) for peer in peers]
    found += [sm.OLS(y, design).fit().params, np.linalg.lstsq(design, y)[0]]
    scores = [max(digits(coef, certified["coef"]), 0) + 0.0 for coef in found]
    return [ceiling["coef_min_lre"], *scores, ceiling["se_min_lre"], digits(model.stderr, certified["se"])]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    titles = [
        "Ceiling",
        "truefit",
        "truefit, rows x 20,000",
        "scikit-learn",
        "intelex",
        "statsmodels",
        "NumPy",
    ]
    print(f"| Set | {' | '.join(titles)} | Errors: ceiling | Errors: truefit |\n|---|{'--:|' * 9}")
    for name in NIST:
        scores = row(Path(sys.argv[1] if len(sys.argv) > 1 else "../shared"), name)
        print(f"| {name} | {' | '.join(f'{score:.1f}' for score in scores)} |")
