"""The model file: versioned JSON that holds no rows and nothing executable. See docs/saved-models.md."""

import hashlib
import json
import math
import os
from collections.abc import Mapping
from functools import partial
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from truefit import limits
from truefit.core.kernels.tiles import FIRST_INVALID
from truefit.core.moments import Moments, Tally
from truefit.engine.measurement import Measurement
from truefit.errors import LimitError, ModelFileError, TruefitError
from truefit.formula.design import Design, design_of
from truefit.formula.levels import Levels
from truefit.formula.parts import check_degree
from truefit.formula.spec import Recipe, build_spec
from truefit.inference.estimate import Estimate, Robust
from truefit.model.base import FitBase
from truefit.model.options import Options
from truefit.solvers.solution import Solution
from truefit.sources import write_atomically

FORMAT, VERSION = "truefit-model", 1


def write_model(model: FitBase, path: str | os.PathLike[str]) -> None:
    estimate = model.estimate
    measurement, solution, robust = estimate.measurement, estimate.solution, estimate.robust
    content = _plain(
        {
            "format": FORMAT,
            "version": VERSION,
            "terms": model.terms,
            "recipe": estimate.design.spec.recipe._asdict(),
            "levels": [vars(levels) for levels in estimate.design.levels],
            "options": model.options.to_dict(),
            "frequency": estimate.frequency,
            "pandas": model.is_pandas,
            "solution": vars(solution),
            "robust": robust and vars(robust),
            "moments": _moments_to_dict(measurement.moments),
            "unweighted": measurement.unweighted and _moments_to_dict(measurement.unweighted),
        }
    )
    content["sha256"] = _digest(content)
    lines = (f" {json.dumps(key)}: {json.dumps(value, allow_nan=False)}" for key, value in content.items())
    text = "{\n" + ",\n".join(lines) + "\n}\n"
    _check_size(len(text), path)
    with write_atomically(path) as temporary:
        temporary.write_text(text, encoding="ascii")


def read_model(path: str | os.PathLike[str]) -> tuple[Estimate, Options, bool]:
    """The fields of the `Fit` in a file."""
    if not isinstance(path, str | os.PathLike):
        raise ModelFileError(f"load takes the path of a saved model, not a {type(path).__name__}.")
    try:
        _check_size(Path(path).stat().st_size, path)
        with open(path, "rb") as file:
            # Asking for the limit at once would reserve that much memory.
            blocks = islice(iter(partial(file.read, 1 << 20), b""), 1 + (limits.MODEL_FILE_BYTES >> 20))
            text = b"".join(blocks)
        content = json.loads(text) if not text or set(text[:64]) & set(b"{[") else None
    except OSError as error:
        raise ModelFileError(f"Cannot read the model {path}: {error.strerror}. Check the path.") from None
    except TruefitError:
        raise
    except (ValueError, RecursionError):
        raise _damaged(path, "it is not complete JSON") from None
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise ModelFileError(f"{path} is not a truefit model. Make one with --save or Fit.save.")
    if type(version := content.get("version")) is int and version > VERSION:
        raise ModelFileError(
            f"{path} has format version {version}, from a newer truefit; this one reads up to {VERSION}. "
            "Upgrade truefit."
        )
    try:
        if content.pop("sha256", None) != _digest(content) or version != VERSION:
            raise _damaged(path, "its checksum does not match")
        return _rebuild(content)
    except ModelFileError:
        raise
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError) as error:
        raise _damaged(path, f"{type(error).__name__}: {error}") from None


def _damaged(path: object, why: str) -> ModelFileError:
    return ModelFileError(f"The model {path} is damaged ({why}). Restore it from a copy, or fit it again.")


def _check_size(size: int, path: object) -> None:
    if size > limits.MODEL_FILE_BYTES:
        raise LimitError(f"A model file may have {limits.MODEL_FILE_BYTES:,} bytes; {path} has {size:,}.")


def _digest(content: Mapping[str, Any]) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def _plain(value: Any) -> Any:
    """JSON values. An array is {"shape", "values"[, "low"]}; a float that JSON lacks is {"float": "nan"}."""
    if isinstance(value, np.ndarray):
        flat = value.ravel()
        values = flat.real.tolist()
        for index in np.flatnonzero(~np.isfinite(flat.real)):
            values[index] = str(values[index])
        low = {"low": flat.imag.tolist()} if value.dtype.kind == "c" else {}
        return {"shape": list(value.shape), "values": values, **low}
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    value = value.item() if isinstance(value, np.generic) else value
    return {"float": str(value)} if isinstance(value, float) and not math.isfinite(value) else value


def _restored(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_restored, value))
    if not isinstance(value, dict):
        return value
    if value.keys() == {"float"}:
        return float(value["float"])
    if not {"shape", "values"} <= value.keys():
        return {key: _restored(item) for key, item in value.items()}
    whole = value["values"] and all(type(item) is int for item in value["values"])
    array = np.array(value["values"], np.complex128 if "low" in value else np.int64 if whole else np.float64)
    if "low" in value:
        array.imag = value["low"]
        _require((np.abs(array.imag) <= 1e-15 * np.abs(array.real)).all(), "a low part")
    return array.reshape(value["shape"])


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value


def _require(condition: object, what: str) -> None:
    if not condition:
        raise ValueError(f"{what} does not suit the model")


def _checked(array: Any, what: str, shape: tuple[int, ...], dtype: type = np.float64) -> np.ndarray:
    """The kernels do not check bounds, so no array reaches them in a shape that they do not expect."""
    _require(isinstance(array, np.ndarray) and array.shape == shape and array.dtype == dtype, what)
    return array


def _moments_to_dict(moments: Moments) -> dict[str, Any]:
    return {**vars(moments.tally), "lower_triangle": moments.gram[np.tril_indices(len(moments.gram))]}


def _moments(saved: dict[str, Any], design: Design) -> Moments:
    variables, triangle = 1 + len(design.spec.variables), saved["lower_triangle"]
    size = 1 if len(triangle) == 1 else design.basis.size
    _checked(triangle, "the cross-product matrix", (size * (size + 1) // 2,), np.complex128)
    tally = Tally(
        _checked(saved["units"], "units", (2, variables)),
        _checked(saved["rounding"], "rounding", (variables,)),
        _checked(saved["ranges"], "ranges", (2, variables)),
        _checked(saved["counts"], "counts", (FIRST_INVALID,)),
    )
    finite = all(np.isfinite(array).all() for array in (triangle, tally.units, tally.counts))
    _require(finite and tally.used > 0 and triangle[0].real > 0 and (tally.units[0] > 0).all(), "a moment")
    gram = np.empty((size, size), np.complex128)
    rows, columns = np.tril_indices(size)
    gram[rows, columns] = gram[columns, rows] = triangle
    return Moments(gram, tally)


def _design(saved: dict[str, Any]) -> Design:
    recipe = Recipe(**{key: _frozen(value) for key, value in saved["recipe"].items()})
    defaults = Recipe._field_defaults.items()
    _require(all(d is None or type(getattr(recipe, key)) is type(d) for key, d in defaults), "the recipe")
    _require(recipe.degree > 0 and all(kind in ("label", "time") for _, kind in recipe.kinds), "the recipe")
    _require(all(type(mean) is type(size) is float for mean, size in recipe.learned), "the recipe")
    check_degree(recipe.degree)
    names = (*recipe.others, *recipe.responses, recipe.weights or "")
    _require(all(isinstance(name, str) for name in names), "a column's name")
    spec = build_spec(recipe)
    levels = tuple(Levels(tuple(each["values"]), bool(each["declared"])) for each in saved["levels"])
    _require(len(levels) == len(spec.factors) and all(levels), "the list of levels")
    _require(len(spec.responses) == 1 and len(recipe.learned) == len(spec.buried), "the recipe")
    design = design_of(spec, levels)
    _require(list(design.names) == saved["terms"], "the list of terms")
    return design


def _rebuild(content: dict[str, Any]) -> tuple[Estimate, Options, bool]:
    saved = _restored(content)
    design = _design(saved)
    unweighted = saved["unweighted"] and _moments(saved["unweighted"], design)
    measurement = Measurement(design, _moments(saved["moments"], design), unweighted or None)
    solution = Solution(**{**saved["solution"], "notes": tuple(map(str, saved["solution"]["notes"]))})
    _checked(solution.coef, "coef", (1, len(design.names)))
    _checked(solution.residual, "residual", (1, design.basis.size), np.complex128)
    for sums in (solution.rss, solution.rss if solution.tss is None else solution.tss):
        _require(_checked(sums, "a sum of squares", (1,))[0] >= 0, "a sum of squares")
    _require(isinstance(solution.method, str) and isinstance(solution.details, dict), "the method")
    _require(isinstance(solution.model_df, int | float | None), "model_df")
    robust = Robust(**saved["robust"]) if saved["robust"] else None
    estimate = Estimate(measurement, solution, bool(saved["frequency"]), robust)
    _require(estimate.has_cross_products or not (solution.classical or solution.tss is None), "the solution")
    rank = estimate.rank
    if robust:
        _checked(robust.meat, "the covariance", (rank, rank))
        _require(isinstance(robust.name, str) and robust.df >= 0, "the covariance")
    return estimate, Options.from_dict(saved["options"]), bool(saved["pandas"] and find_spec("pandas"))
