"""Fitting through the inference layer's own entry points."""

from dataclasses import replace

import truefit as tf
from truefit.inference.covariance import robust_covariance
from truefit.model.statistics import FitStatistics


def fit(formula, data, vcov=None, cluster=None, lags=None, **options):
    plain = tf.fit(formula, data, **options)
    robust = robust_covariance(plain.estimate, plain._open_rows(data), vcov, cluster, lags)
    return FitStatistics(replace(plain.estimate, robust=robust))
