"""`truefit predict`."""

import os
from argparse import Namespace
from collections import Counter
from contextlib import suppress

import numpy as np

from truefit.cli.files import opened
from truefit.cli.terminal import note
from truefit.errors import OptionError, check_choice
from truefit.formula.batch import Batch
from truefit.inference.intervals import extrapolated, interval_table, weights_column
from truefit.model.description import response_name
from truefit.model.fit import load
from truefit.model.scales import check_scales
from truefit.report.numbers import counted
from truefit.sources import write_with_columns


def run(given: Namespace) -> None:
    check_choice("unseen", given.unseen, ("error", "missing"))
    if given.interval is not None:
        check_choice("interval", given.interval, ("prediction", "confidence"))
    elif given.weights is not None or given.level != 0.95:
        raise OptionError("--weights and --level are for intervals, so they need --interval.")
    if given.output is not None and os.path.realpath(given.output) == os.path.realpath(given.model):
        raise OptionError(f"Writing {given.output} would overwrite the model. Choose another name.")
    counts: Counter[str] = Counter()
    estimate, weights = load(given.model).estimate, given.weights
    with opened(given, [given.output]) as source:
        check_scales(estimate, source)
        fields = estimate.design.spec.predictor_fields
        with suppress(TypeError, ValueError):
            weights = weights if weights in source.names else float(weights)
        if column := weights_column(estimate, source, given.interval, weights):
            weights, fields = column, tuple(dict.fromkeys((*fields, (column, "number"))))

        def compute(batch: Batch) -> dict[str, np.ndarray]:
            if given.interval is None:
                table = {"fit": estimate.predict_batch(batch, given.unseen)}
                table["extrapolated"] = extrapolated(estimate, batch)
            else:
                table = interval_table(estimate, batch, given.interval, given.level, weights, given.unseen)
            counts.update(missing=np.isnan(table["fit"]).sum(), outside=np.sum(table["extrapolated"]))
            return {"prediction": table.pop("fit"), **table}

        if estimate.design.spec.recipe.sparse:
            raise OptionError("This model was fitted to a sparse matrix. Predict with it from Python.")
        rows = write_with_columns(source, fields, compute, given.output)
    if given.output is not None:
        note(f"Wrote {counted(rows, 'row')} to {given.output}")
    spec = estimate.design.spec
    if (response := response_name(spec)) in spec.kinds:
        note(f"The predictions of {response} are in days from 1970-01-01.")
    elif spec.recipe.formula and response not in (name for name, _ in spec.fields):
        note(f"The predictions are of {response}, as the formula has it.")
    if counts["missing"]:
        cause = "is missing" if given.unseen == "error" else "is missing or is an unknown category"
        note(f"{counts['missing']:,} of {rows:,} rows have no prediction, as a value {cause}.")
    if counts["outside"]:
        note(f"{counts['outside']:,} of {rows:,} rows lie outside the fitted range: see 'extrapolated'.")
