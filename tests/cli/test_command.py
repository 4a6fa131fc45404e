"""The command, as a user runs it."""

import io
import json
import os
import shlex
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import train_test_split

import truefit as tf
from examples.houses import write_houses
from tests.reference import case_named

FORMULA = "price ~ area + district"
PROCESS = [sys.executable, "-m", "truefit"]


@pytest.fixture(autouse=True)
def houses(tmp_path, monkeypatch):
    write_houses(tmp_path)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(("degree", "mse"), [(1, "71.6907"), (2, "66.7022"), (3, "66.0410")])
def test_boston(shared, command, tmp_path, degree, mse):
    arguments = (shared / "reference/r/boston_data.xlsx", "MEDV ~ CRIM", "--degree", degree)
    assert f"MSE {mse}" in command("fit", *arguments, "--plot", "fit.png").out
    assert (tmp_path / "fit.png").read_bytes().startswith(b"\x89PNG")
    rows = command("compare", *arguments).out.splitlines()
    assert [row.split()[:2] for row in rows[4:6]] == [["truefit", mse], ["scikit-learn", mse]]


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("", {}),
        ("--degree 2 --weights rooms --frequency", {"degree": 2, "weights": "rooms", "frequency": True}),
        ("--degree auto --folds 4 --rule 1se", {"degree": "auto", "cv": tf.CrossValidation(4, rule="1se")}),
        ("--vcov HC3", {"vcov": "HC3"}),
        ("--cluster built", {"cluster": "built"}),
        ("--lags 3", {"lags": 3}),
        ("--solver sgd --seed 3 --batch-size 8", {"solver": tf.SGD(seed=3, batch_size=8)}),
        (
            "--solver gd --step 1e-5 --iterations 3 --start 0,1,2,3 --no-standardize",
            {"solver": tf.GradientDescent(step=1e-5, iterations=3, start=[0, 1, 2, 3], standardize=False)},
        ),
        ("--penalty lasso --seed 1", {"penalty": tf.Lasso(), "cv": tf.CrossValidation(seed=1)}),
        ("--penalty ridge --alpha 9 --factor area=0", {"penalty": tf.Ridge(9, factors={"area": 0})}),
        ("--penalty elastic-net --alpha 2 --l1-ratio 0.9", {"penalty": tf.ElasticNet(2, 0.9)}),
    ],
)
def test_flags_mean_what_the_options_do(command, flags, options):
    result = command("fit", "houses.csv", FORMULA, "--json", *flags.split())
    got = json.loads(result.out)
    assert got == tf.fit(FORMULA, "houses.xlsx", **options).to_dict()
    assert {"terms", "coef", "stderr", "r2", "mse", "sigma", "rank", "nobs"} <= got.keys()


def test_groups_and_windows(command):
    assert "Harbour" in command("fit", "houses.csv", "price ~ area", "--by", "district", "-o", "g.csv").out
    want = tf.fit_groups("price ~ area", "houses.csv", by="district")
    np.testing.assert_allclose(pd.read_csv("g.csv").estimate, want.coef.ravel())
    got = json.loads(command("fit", "houses.csv", "price ~ area", "--window", 30, "--json").out)
    want = tf.fit_rolling("price ~ area", "houses.csv", window=30)
    np.testing.assert_array_equal(np.array(got["coef"], float), want.coef)


def test_predict_keeps_every_row(command, tmp_path):
    command("fit", "houses.xlsx", FORMULA, "--save", "m.json")
    (tmp_path / "new.csv").write_text("note,District,area\n=1+1,Hills,100\nb,Hills,\nc,Centre,900\n")
    result = command("predict", "m.json", "new.csv", "--interval", "prediction")
    table, want = pd.read_csv(io.StringIO(result.out)), tf.load("m.json").intervals("new.csv")
    assert list(table) == ["note", "District", "area", "prediction", "lower", "upper", "extrapolated"]
    np.testing.assert_allclose(table[["prediction", "lower", "upper"]], want[["fit", "lower", "upper"]])
    assert list(table.extrapolated) == [False, False, True]
    assert "1 of 3 rows lie outside" in result.err
    command("predict", "m.json", "new.csv", "-o", "out.xlsx")
    assert pd.read_excel("out.xlsx", engine="openpyxl").note[0] == "=1+1"


def test_a_weighted_prediction_interval_needs_weights(command, tmp_path):
    command("fit", "houses.csv", "price ~ area", "--weights", "rooms", "--save", "m.json")
    (tmp_path / "new.csv").write_text("area\n100\n")
    arguments = ("predict", "m.json", "new.csv", "--interval", "prediction")
    assert "weight" in command(*arguments).err
    upper = pd.read_csv(io.StringIO(command(*arguments, "--weights", 2).out)).upper
    np.testing.assert_allclose(upper, tf.load("m.json").intervals([100], weights=2)["upper"])


@pytest.mark.parametrize("name", ["stray_text", "unseen_category", "predict_reordered_columns"])
def test_cases(shared, command, name):
    case, path = case_named(shared, name)
    formula = case.get("formula") or f"{case['target']} ~ {' + '.join(case['features'])}"
    result = command("fit", path, formula, "--save", "m.json")
    if "predict" in case:
        result = command("predict", "m.json", path.with_name(case["predict"]))
    if "error" in case["expect"]:
        assert result.code == 1
        assert all(word in result.err for word in case["expect"]["error"])
    else:
        got = pd.read_csv(io.StringIO(result.out)).prediction
        np.testing.assert_allclose(got, case["expect"]["predictions"], rtol=case["rtol"])


def test_compare_uses_the_same_split_for_all(command):
    got = json.loads(command("compare", "houses.csv", "price ~ area + built", "--seed", 5, "--json").out)
    train, test = train_test_split(
        pd.read_csv("houses.csv").dropna(subset="price"), test_size=0.2, random_state=5
    )
    peer = LinearRegression().fit(train[["area", "built"]], train.price)
    want = np.mean((peer.predict(test[["area", "built"]]) - test.price) ** 2)
    for name in ("truefit", "scikit-learn", "truefit gd", "truefit momentum"):
        assert got["fits"][name]["test_mse"] == pytest.approx(want)
    assert {"truefit sgd", "truefit adam"} <= got["fits"].keys()


def test_a_level_of_incomplete_rows_only_stops_nothing(command, tmp_path):
    with open(tmp_path / "houses.csv", "a") as file:
        file.write(",100,3,1990,Airport,2025-12-31\n")
    assert command("fit", "houses.csv", FORMULA, "--plot", "a.png", "--report", "a.html").code == 0
    assert json.loads(command("compare", "houses.csv", FORMULA, "--json").out)["nobs"] == 198


def test_compare_takes_dates_factors_and_weights(command):
    result = command(
        "compare",
        "houses.csv",
        "log(price) ~ sold + district",
        "--weights",
        "rooms",
        "--json",
        "--plot",
        "c.png",
    )
    fits = json.loads(result.out)["fits"]
    np.testing.assert_allclose(fits["truefit"]["coef"], fits["scikit-learn"]["coef"], rtol=1e-8)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--degree two", "auto"),
        ("--step 0.1", "--step needs --solver"),
        ("--solver gd --batch-size 4", "does not apply to gd"),
        ("--solver gd --start a,b", "Cannot read 'a'"),
        ("--solver gd --step 9", "stable"),
        ("--folds 3", "needs --degree auto"),
        ("--penalty rigde", "Did you mean 'ridge'"),
        ("--by district --vcov HC1", "single model"),
        ("--save houses.csv", "overwrite the input"),
        ("--save a.html --report a.html", "named twice"),
        ("--save nowhere/m.json", "no folder"),
        ("--plot fit.bmp", ".png"),
        ("--weights w", "'w'"),
    ],
)
def test_errors_are_one_message_on_standard_error(command, tmp_path, flags, words):
    before = sorted(tmp_path.iterdir())
    result = command("fit", "houses.csv", FORMULA, *flags.split())
    assert (result.code, result.out, sorted(tmp_path.iterdir())) == (1, "", before)
    assert words in result.err


@pytest.mark.parametrize(("line", "nearest"), [("fit houses.csv y~x --degre 2", "--degree"), ("fti", "fit")])
def test_a_misspelling_suggests_the_nearest_name(command, line, nearest):
    result = command(*line.split())
    assert result.code == 2
    assert f"Did you mean {nearest!r}" in result.err


def test_standard_input_in_a_real_process(tmp_path):
    text = (tmp_path / "houses.csv").read_bytes()
    done = subprocess.run(
        [*PROCESS, "fit", "-", FORMULA, "--json"], input=text, capture_output=True, check=True
    )
    assert json.loads(done.stdout)["nobs"] == 198


def test_a_closed_pipe_ends_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*PROCESS, "fit", "houses.csv", FORMULA], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert done.returncode != 0
    assert b"Traceback" not in done.stderr and b"Exception" not in done.stderr


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_disk_is_a_clear_error():
    with open("/dev/full", "w") as full:
        done = subprocess.run([*PROCESS, "fit", "houses.csv", FORMULA], stdout=full, stderr=subprocess.PIPE)
    assert done.returncode == 1
    assert done.stderr.endswith(b"Error: Cannot write the output: No space left on device.\n")


@pytest.mark.parametrize(
    ("arguments", "heavy"),
    [
        (["fit", "--help"], {"numpy", "numba", "scipy", "polars"}),
        (["fit", "houses.xlsx", FORMULA], {"polars", "pandas", "matplotlib", "sklearn", "rich", "jinja2"}),
    ],
)
def test_only_what_is_needed_is_imported(arguments, heavy):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *PROCESS[1:], *arguments], capture_output=True, text=True
    )
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0
    assert "truefit.cli" in imported
    assert not heavy & imported


def test_headings_need_no_back_quotes(command):
    table = pd.read_csv("houses.csv").rename(columns={"price": "Price (€)", "area": "floor area"})
    table.to_csv("named.csv", index=False)
    shown = json.loads(command("fit", "named.csv", "Price (€) ~ log(floor area) + rooms", "--json").out)
    assert shown["coef"] == tf.fit("price ~ log(area) + rooms", "houses.csv").coef.tolist()


@pytest.mark.parametrize("slip", ["--level 95", "-o t.doc", "--report r.pdf", "--plot p.png --plot-kind q"])
def test_a_slip_in_an_output_option_writes_nothing(command, slip):
    assert "Error:" in command("fit", "houses.csv", FORMULA, "--save", "m.json", *slip.split()).err
    assert not os.path.exists("m.json")


def test_swapped_arguments_are_named(command):
    assert "The formula comes last" in command("fit", FORMULA, "houses.csv").err
    assert "houses.csv is not a truefit model" in command("predict", "houses.csv", "m.json").err


@pytest.mark.parametrize(
    ("formula", "words"), [("log(price) ~ area", "are of log(price)"), ("sold ~ area", "in days from 1970")]
)
def test_predict_names_the_scale_of_its_predictions(command, formula, words):
    command("fit", "houses.csv", formula, "--save", "m.json")
    assert words in command("predict", "m.json", "houses.csv").err


@pytest.mark.skipif(os.name != "posix", reason="needs a POSIX shell")
def test_redirections_of_a_shell():
    def shell(line):
        return subprocess.run(f"{shlex.join(PROCESS)} {line}", shell=True, capture_output=True, text=True)

    assert shell(f"fit houses.csv '{FORMULA}' --save m.json >&-").stderr.endswith("Wrote m.json\n")
    assert "overwrite the input" in shell("predict m.json - -o houses.csv < houses.csv").stderr


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_termination_leaves_no_partial_file():
    tf.fit(FORMULA, "houses.csv").save("m.json")
    before = set(os.listdir())
    script = (
        "import os, signal, truefit.cli;"
        "os.fsync = lambda file: signal.raise_signal(signal.SIGTERM);"
        "truefit.cli.main()"
    )
    done = subprocess.run([sys.executable, "-c", script, "predict", "m.json", "houses.csv", "-o", "p.csv"])
    assert (done.returncode, set(os.listdir())) == (143, before)
