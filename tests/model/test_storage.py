"""Saved models open whole, in a new process and in later releases; damaged ones are refused."""

import hashlib
import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import truefit as tf
from tests.reference import R_MODELS, r_model
from truefit import limits
from truefit.errors import LimitError, ModelFileError

SAVED = Path(__file__).with_name("saved")


def rows(start=0, stop=60):
    """Arithmetic, not random numbers, so that the rows behind the files in saved/ never change."""
    i = np.arange(start, stop)
    x, z = 1990 + (i * 7 % 31) + i / 64, (i * 11 % 17) / 4 + 1
    g = np.array(["é", "b", "c"])[i * 5 % 3]
    when = np.datetime64("2024-01-01") + i * 13 % 47
    y = (x - 2005) ** 2 / 32 + z + (g == "b") + (i * 29 % 23) / 8
    return {"x": x, "z": z, "twice": 2 * z, "g": g, "when": when, "w": 1 + i % 4, "y": y}


MODELS = {
    "weighted": ("log(y) ~ poly(x, 2) + g * center(z) + when + twice + z", {"weights": "w"}),
    "clustered": ("y ~ x + z", {"degree": 2, "interactions": True, "cluster": "w"}),
    "lasso": ("y ~ x + z + C(w, base=2)", {"penalty": tf.Lasso(0.05, factors={"x": 0})}),
    "descent": (
        "y ~ exp(scale(z))",
        {"solver": tf.GradientDescent(iterations=3), "weights": "w", "frequency": True},
    ),
    "auto": ("y ~ x", {"degree": "auto", "penalty": tf.Ridge()}),
}


def fitted(name):
    return tf.fit(MODELS[name][0], rows(), **MODELS[name][1])


@pytest.mark.parametrize("name", MODELS)
def test_a_round_trip_changes_nothing(name, tmp_path):
    m = fitted(name)
    m.save(tmp_path / "m.json")
    for back in (tf.load(tmp_path / "m.json"), pickle.loads(pickle.dumps(m))):
        assert (back.summary(), back.to_dict(), back.options) == (m.summary(), m.to_dict(), m.options)
        assert back.predict(rows(60, 90)).tobytes() == m.predict(rows(60, 90)).tobytes()
        np.testing.assert_array_equal(back.history, m.history)
        if name in ("weighted", "clustered"):
            assert back.intervals(rows(60, 90)).equals(m.intervals(rows(60, 90)))


def test_wide_and_sparse_models_round_trip(tmp_path):
    from scipy import sparse

    x, y = sparse.random_array((40, 300), density=0.1, rng=0).tocsr(), np.arange(40.0)
    for data, options in (
        (x, {"penalty": tf.Lasso(0.5)}),
        (x.toarray(), {"penalty": tf.Ridge(1.0)}),
        (x[:, :5], {}),
    ):
        m = tf.fit_xy(data, y, **options)
        m.save(tmp_path / "m.json")
        assert tf.load(tmp_path / "m.json").predict(data).tobytes() == m.predict(data).tobytes()


@pytest.mark.parametrize("name", MODELS)
def test_version_1_files_still_open(name):
    """Never regenerate these files: they stand for the ones that users hold."""
    old, want = tf.load(SAVED / f"v1-{name}.json"), json.loads((SAVED / "v1-expected.json").read_text())[name]
    assert old.terms == want["terms"]
    for key, got in {
        "coef": old.coef,
        "stderr": old.stderr,
        "predictions": old.predict(rows(60, 65)),
    }.items():
        np.testing.assert_allclose(got, np.array(want[key], float), rtol=1e-12)
    assert old.terms[-1] in old.summary()
    if name in ("weighted", "lasso"):
        whole = tf.fit(MODELS[name][0], rows(0, 90), **MODELS[name][1])
        np.testing.assert_allclose(old.update(rows(60, 90)).coef, whole.coef, rtol=1e-9)


def test_reference_models_predict_the_same_bits_in_a_new_process(shared, tmp_path):
    jobs = [(shared / "reference/nist/Filip.csv", "y ~ x", {"degree": 10})]
    for path, model in (r_model(shared, name) for name in R_MODELS):
        jobs.append((path, model["formula"], {"weights": model["weights"]}))
    arguments, want = [], []
    for index, (path, formula, options) in enumerate(jobs):
        m = tf.fit(formula, path, **options)
        m.save(tmp_path / f"{index}.json")
        arguments += [tmp_path / f"{index}.json", path]
        want.append(m.predict(path).tobytes().hex())
    script = (
        "import sys, truefit as tf\n"
        "for model, data in zip(sys.argv[1::2], sys.argv[2::2]):\n"
        "    print(tf.load(model).predict(data).tobytes().hex())"
    )
    assert subprocess.check_output([sys.executable, "-c", script, *arguments], text=True).split() == want


def test_the_file_does_not_grow_with_the_rows(tmp_path):
    tf.fit("y ~ x + g", rows(0, 100_000)).save(tmp_path / "m.json")
    assert (tmp_path / "m.json").stat().st_size < 3_000


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda text: text[:-200], "not complete JSON"),
        (lambda text: "", "not complete JSON"),
        (lambda text: "[" * 100_000, "not complete JSON"),
        (lambda text: "[1]", "not a truefit model"),
        (lambda text: text.replace('"version": 1', '"version": 2'), "newer truefit"),
        (lambda text: text.replace("35", "36"), "checksum"),
    ],
)
def test_damaged_and_newer_files(tmp_path, change, words):
    (tmp_path / "m.json").write_text(change((SAVED / "v1-weighted.json").read_text()))
    with pytest.raises(ModelFileError, match=words):
        tf.load(tmp_path / "m.json")


def test_missing_and_oversized_files(tmp_path):
    with pytest.raises(ModelFileError, match="Cannot read"):
        tf.load(tmp_path / "m.json")
    with open(tmp_path / "m.json", "wb") as file:
        file.truncate(limits.MODEL_FILE_BYTES + 1)
    with pytest.raises(LimitError):
        tf.load(tmp_path / "m.json")


ODD_VALUES = [
    None,
    True,
    -1,
    0,
    2,
    10**30,
    0.5,
    1e308,
    "",
    "nan",
    "y ~ z",
    [],
    [[]],
    [1],
    ["x"],
    {},
    {"float": "nan"},
]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # a forged 1e308 may overflow
@settings(max_examples=300)
@given(st.sampled_from(list(MODELS)), st.data())
def test_any_edit_gives_a_model_or_a_truefit_error(tmp_path, name, data):
    """The checksum is made good again, so that the checks behind it are reached."""
    node = content = json.loads((SAVED / f"v1-{name}.json").read_text())
    del content["sha256"]
    while True:
        key = data.draw(st.sampled_from(list(node) if isinstance(node, dict) else range(len(node))))
        if not (isinstance(node[key], dict | list) and node[key] and data.draw(st.integers(0, 4))):
            break
        node = node[key]
    node[key] = data.draw(st.sampled_from(ODD_VALUES))
    content["sha256"] = hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()
    (tmp_path / "m.json").write_text(json.dumps(content))
    try:
        m = tf.load(tmp_path / "m.json")
        assert m.predict(rows()).shape == (60,)
        assert m.summary()
    except tf.TruefitError as error:
        assert str(error)
