"""Forests as their exporters write them, trained on a synthetic table of 30 features."""

import lightgbm as lightgbm_library
import numpy as np
import onnx
import onnxmltools
import skl2onnx
import xgboost as xgboost_library
from onnxmltools.convert.common.data_types import FloatTensorType
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier

TRAINING_ROWS = 20_000
FEATURES = 30
INPUTS = [("X", FloatTensorType([None, FEATURES]))]


def export(path, estimator, convert):
    x, y = make_classification(TRAINING_ROWS + 1000, FEATURES, n_informative=15, random_state=0)
    x = x.astype(np.float32)
    onnx.save(convert(estimator.fit(x[:TRAINING_ROWS], y[:TRAINING_ROWS]), x[:1]), path)
    return {f"{rows}x{FEATURES}": {"X": x[-rows:]} for rows in (1000, 1)}


def random_forest(path):
    return export(path, RandomForestClassifier(100, random_state=0), skl2onnx.to_onnx)


def xgboost(path):
    estimator = xgboost_library.XGBClassifier(n_estimators=300, n_jobs=1)
    return export(
        path, estimator, lambda fitted, _: onnxmltools.convert_xgboost(fitted, initial_types=INPUTS)
    )


def lightgbm(path):
    estimator = lightgbm_library.LGBMClassifier(n_estimators=200, n_jobs=1, verbose=-1)
    return export(
        path, estimator, lambda fitted, _: onnxmltools.convert_lightgbm(fitted, initial_types=INPUTS)
    )
