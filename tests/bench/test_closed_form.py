"""Each streaming method must equal its scikit-learn counterpart fitted on all rows at once."""

import numpy as np
from numpy.testing import assert_array_equal
from sklearn.datasets import load_digits
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import Ridge
from sklearn.neighbors import NearestCentroid

from memhead.bench.competitors.class_means import ClassMeans
from memhead.bench.competitors.ranpac import RanPAC
from memhead.bench.competitors.streaming_lda import StreamingLDA

X, y = load_digits(return_X_y=True)
X = X + np.random.default_rng(0).normal(size=X.shape)
TRAIN = np.concatenate([np.flatnonzero(y == digit)[:30] for digit in range(9, -1, -1)])


def streamed(method):
    for rows in np.array_split(TRAIN, 7):
        method.partial_fit(X[rows], y[rows]).predict(X[:1])
    return method.predict(X)


def test_class_means():
    assert_array_equal(streamed(ClassMeans()), NearestCentroid().fit(X[TRAIN], y[TRAIN]).predict(X))


def test_streaming_lda():
    at_once = LinearDiscriminantAnalysis("lsqr", shrinkage=0.2).fit(X[TRAIN], y[TRAIN])
    assert_array_equal(streamed(StreamingLDA(0.2)), at_once.predict(X))


def test_ranpac():
    features = np.maximum(X @ np.random.default_rng(0).standard_normal((64, 200), np.float32), 0)
    ridge = 0.1 * np.square(features[TRAIN]).sum(axis=0).mean()
    at_once = Ridge(ridge, fit_intercept=False).fit(features[TRAIN], np.eye(10)[y[TRAIN]])
    assert_array_equal(streamed(RanPAC(200)), at_once.predict(features).argmax(axis=1))
