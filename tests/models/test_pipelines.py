"""Pipelines of scikit-learn, XGBoost and LightGBM, as exported, give ONNX Runtime's answers."""

import copy
from pydoc_data.topics import topics

import lightgbm
import numpy as np
import onnxmltools
import onnxruntime
import pytest
import xgboost
from onnxmltools.convert.common.data_types import FloatTensorType
from skl2onnx import convert_sklearn, to_onnx
from skl2onnx.common import data_types
from sklearn import (
    cluster,
    datasets,
    decomposition,
    ensemble,
    linear_model,
    naive_bayes,
    neighbors,
    svm,
    tree,
)
from sklearn import preprocessing as prepare
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer
from sklearn.feature_extraction import DictVectorizer, FeatureHasher
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.feature_selection import SelectKBest
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.impute import SimpleImputer
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline

from support.graphs import loaded
from zoo import FORESTS
from zoo.compare import values_match

pytestmark = pytest.mark.filterwarnings("ignore")

X, THREE = datasets.make_classification(600, 8, n_informative=5, n_classes=3, random_state=0)
X = X.astype(np.float32)
GAPS = np.where(np.random.default_rng(0).random(X.shape) < 0.1, np.nan, X)
LABELS = {"two": THREE % 2, "three": 5 * THREE, "names": np.array(["né", "b", "c"])[THREE]}
AMOUNTS = X[:, 0] * X[:, 1] + THREE
OPSETS = {"": 21, "ai.onnx.ml": 3}

CLASSIFIERS = [
    tree.DecisionTreeClassifier(),
    ensemble.RandomForestClassifier(10),
    ensemble.ExtraTreesClassifier(10),
    ensemble.GradientBoostingClassifier(n_estimators=10),
    ensemble.AdaBoostClassifier(n_estimators=5),
    ensemble.BaggingClassifier(n_estimators=3),
    linear_model.LogisticRegression(),
    linear_model.RidgeClassifier(),
    linear_model.SGDClassifier(loss="log_loss"),
    svm.LinearSVC(),
    svm.SVC(),
    svm.SVC(kernel="poly", probability=True),
    svm.NuSVC(kernel="sigmoid"),
    naive_bayes.GaussianNB(),
    neighbors.KNeighborsClassifier(),
    MLPClassifier(max_iter=20),
    CalibratedClassifierCV(svm.LinearSVC(), cv=2),
    OneVsRestClassifier(linear_model.LogisticRegression()),
]
OTHERS = [
    ensemble.RandomForestRegressor(10),
    ensemble.GradientBoostingRegressor(n_estimators=10),
    ensemble.IsolationForest(n_estimators=5),
    linear_model.LinearRegression(),
    linear_model.PoissonRegressor(),
    svm.SVR(),
    svm.LinearSVR(),
    svm.OneClassSVM(),
    neighbors.KNeighborsRegressor(),
    cluster.KMeans(3),
    decomposition.PCA(3),
    prepare.StandardScaler(),
    prepare.MinMaxScaler(),
    prepare.RobustScaler(),
    prepare.Normalizer(),
    prepare.Binarizer(),
    prepare.PolynomialFeatures(),
    prepare.KBinsDiscretizer(encode="onehot-dense"),
    SelectKBest(k=3),
]


def name_of(estimator):
    return type(estimator).__name__


def check(client, model, x):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    feed = {session.get_inputs()[0].name: x}
    with loaded(client, model) as name:
        ours = client.infer(name, feed)
        for output, expected in zip(session.get_outputs(), session.run(None, feed), strict=True):
            assert values_match(ours[output.name], expected), output.name


def fitted(estimator, x, y=None):
    np.random.seed(0)
    return copy.deepcopy(estimator).fit(x, y)


@pytest.mark.parametrize("labels", LABELS)
@pytest.mark.parametrize("estimator", CLASSIFIERS, ids=name_of)
def test_classifiers(client, estimator, labels):
    check(client, to_onnx(fitted(estimator, X[:400], LABELS[labels][:400]), X[:1], target_opset=OPSETS), X)


@pytest.mark.parametrize("estimator", OTHERS, ids=name_of)
def test_regressors_and_transformers(client, estimator):
    check(client, to_onnx(fitted(estimator, X[:400], np.abs(AMOUNTS[:400])), X[:1], target_opset=OPSETS), X)


def test_doubles(client):
    x = X.astype(np.float64)
    process = fitted(GaussianProcessRegressor(), x[:100], AMOUNTS[:100])
    check(client, to_onnx(process, x[:1], options={"optim": "cdist"}, target_opset=OPSETS), x)


@pytest.mark.parametrize("labels", ["two", "three"])
def test_boosting_with_missing_values_and_categories(client, labels):
    x, y, inputs = (
        GAPS.copy(),
        np.unique(LABELS[labels], return_inverse=True)[1],
        [("X", FloatTensorType([None, 8]))],
    )
    x[:, 0] = (THREE * 4 + np.arange(len(x)) % 7) % 12
    for estimator in xgboost.XGBClassifier(n_estimators=20), xgboost.XGBRegressor(n_estimators=20):
        check(client, onnxmltools.convert_xgboost(estimator.fit(x, y), initial_types=inputs), x)
    settings = {"n_estimators": 20, "verbose": -1, "min_data_per_group": 5}
    for estimator in lightgbm.LGBMClassifier(**settings), lightgbm.LGBMRegressor(**settings):
        estimator.fit(x, y, categorical_feature=[0])
        check(client, onnxmltools.convert_lightgbm(estimator, initial_types=inputs), x)


def test_imputing_and_scaling_before_a_forest(client):
    steps = make_pipeline(SimpleImputer(), prepare.StandardScaler(), ensemble.RandomForestClassifier(10))
    check(client, to_onnx(fitted(steps, GAPS, LABELS["names"]), X[:1], target_opset=OPSETS), GAPS)


@pytest.mark.parametrize(
    "encoder",
    [
        prepare.OneHotEncoder(handle_unknown="ignore"),
        prepare.OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1),
    ],
    ids=name_of,
)
@pytest.mark.parametrize("kind", ["strings", "integers"])
def test_categories(client, encoder, kind):
    x = (3 * np.abs(X[:, :3])).astype(np.int64)
    x, declared = (
        (x.astype(str).astype(object), data_types.StringTensorType)
        if kind == "strings"
        else (x, data_types.Int64TensorType)
    )
    steps = make_pipeline(ColumnTransformer([("encode", encoder, [0, 2])]), linear_model.LogisticRegression())
    inputs = [("X", declared([None, 3]))]
    check(
        client,
        convert_sklearn(fitted(steps, x[:60], THREE[:60]), initial_types=inputs, target_opset=OPSETS),
        x,
    )


@pytest.mark.parametrize(
    ("vectorizer", "options"),
    [
        (TfidfVectorizer(), {}),
        (
            TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True, max_features=3000),
            {"tokenexp": r"\b\w\w+\b"},
        ),
        (CountVectorizer(stop_words=["the", "a"], binary=True), {"separators": [" ", "[.,]", "\n"]}),
        (CountVectorizer(analyzer="char", ngram_range=(1, 2)), {}),
    ],
)
def test_text(client, vectorizer, options):
    texts = np.array([text[:400] for text in topics.values()], object)
    steps = fitted(
        make_pipeline(vectorizer, linear_model.LogisticRegression()), texts[:50], LABELS["names"][:50]
    )
    # ONNX Runtime needs the locale to be installed.
    settings = {type(vectorizer): {"locale": "C.UTF-8", **options}}
    inputs = [("X", data_types.StringTensorType([None, 1]))]
    check(
        client,
        convert_sklearn(steps, initial_types=inputs, options=settings, target_opset=OPSETS),
        texts[:, None],
    )


def test_hashed_features(client):
    x = (3 * X[:, :3]).astype(int).astype(str).astype(object)
    inputs = [("X", data_types.StringTensorType([None, 3]))]
    hasher = FeatureHasher(16, input_type="string", dtype=np.float32).fit(x)
    check(client, convert_sklearn(hasher, initial_types=inputs, target_opset=OPSETS), x)


def test_dictionaries(client):
    rows = [{"a": 1.0, "b": 2.0}, {"b": 1.0, "c": 3.0}]
    declared = data_types.DictionaryType(data_types.StringTensorType([1]), data_types.FloatTensorType([1]))
    steps = fitted(make_pipeline(DictVectorizer(), linear_model.LinearRegression()), rows, [1, 2])
    check(
        client,
        convert_sklearn(steps, initial_types=[("X", declared)], target_opset=OPSETS),
        {"c": 2.0, "d": 1.0},
    )


@pytest.mark.parametrize("name", FORESTS)
def test_a_large_forest_has_the_same_bits_on_any_number_of_threads(start_daemon, name):
    model = FORESTS[name]
    feed, answers = model.cases()["1000x30"], []
    for threads in (1, 3):
        with start_daemon("--threads", threads).client() as client:
            client.load(name, str(model.path))
            answers.append([np.array(each).tolist() for each in client.infer(name, feed).values()])
    assert answers[0] == answers[1]
