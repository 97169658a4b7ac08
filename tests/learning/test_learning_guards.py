"""Awkward input, interruptions, and what a fit leaves behind."""

import gc
import weakref

import numpy as np
import pytest
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_predict, cross_val_score

import dyninf
from dyninf.learning import Example, Hinge, StructuredPerceptron, StructuredSVM, chain, grid
from dyninf.learning.shard import Shard

FAR = 50_000_000


def noisy(sizes=(6, 6, 6), seed=0):
    rng = np.random.default_rng(seed)
    labels = [rng.integers(3, size=size) for size in sizes]
    return [chain(np.eye(3)[y] + rng.normal(0, 0.25, (len(y), 3))) for y in labels], labels


@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csc_array, sparse.bsr_array])
@pytest.mark.parametrize(
    ("indices", "starts"), [([0, FAR], [0, 1, 2]), ([0, -1], [0, 1, 2]), ([0, 1], [0, FAR, 2]), ([0, 1], [0, FAR, 0])]
)
def test_malformed_sparse_features_are_refused(kind, indices, starts):
    features = kind((np.ones((2, 1, 1) if kind is sparse.bsr_array else 2), indices, starts), shape=(2, 2))
    with pytest.raises(ValueError, match="malformed"):
        chain(features)


def test_edited_sparse_features_are_checked_again():
    coo, lil = sparse.coo_array(np.eye(2)), sparse.lil_array(np.eye(2))
    coo.row[0] = FAR
    lil.data[0].append(1.0)
    for features in (coo, lil):
        with pytest.raises(ValueError, match="malformed"):
            chain(features)


@pytest.mark.parametrize("method", ["frank_wolfe", "hinge"])
def test_an_interrupted_first_pass_changes_nothing(method, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    fitted, fresh = StructuredSVM(max_iter=1).fit(*noisy()), StructuredSVM(max_iter=1)
    before = fitted.weights_.tolist(), fitted.objective_, fitted.dual_objective_, fitted.n_iter_
    monkeypatch.setattr(Shard, method, interrupt)
    for svm in (fitted, fresh):
        with pytest.raises(KeyboardInterrupt):
            svm.fit(*noisy(seed=1))
    assert (fitted.weights_.tolist(), fitted.objective_, fitted.dual_objective_, fitted.n_iter_) == before
    for name in ("node_weights_", "edge_weights_", "n_iter_"):
        with pytest.raises(NotFittedError):
            getattr(fresh, name)


def test_a_perceptron_that_stops_early_averages_all_its_passes():
    stopped, stepped = StructuredPerceptron(max_iter=30), StructuredPerceptron(max_iter=1, warm_start=True)
    for _ in range(30):
        stepped.fit(*noisy())
    assert stopped.fit(*noisy()).n_iter_ < 30
    assert np.allclose(stopped.weights_, stepped.weights_)


def test_resuming_compares_values():
    features, labels = np.c_[np.full(4, 1.7e9), [1, -1, 0, -1]], np.array([0, 1, 0, 1])
    svm = StructuredSVM(max_iter=1, warm_start=True).fit([chain(features)], [labels])
    assert svm.fit([chain(sparse.coo_array(features))], [labels.astype(np.int32)]).n_iter_ == 2
    for other, y in ((features * [1, -1], labels), (features, labels + 1), (features, 1 - labels)):
        with pytest.raises(ValueError, match="same examples"):
            svm.fit([chain(other)], [y])


def test_a_fold_may_lack_a_weighted_class():
    examples, labels = noisy()
    labels[0][0] = 3
    svm = StructuredSVM(max_iter=2, class_weight={3: 5})
    assert cross_val_score(svm, examples, labels, cv=3, error_score="raise").min() > 0


@pytest.mark.parametrize("sizes", [(4, 5, 6, 4), (4, 4, 5, 5), (4, 4, 4, 4)])
def test_cross_val_predict_takes_any_sizes(sizes):
    examples, labels = noisy(sizes)
    found = cross_val_predict(StructuredSVM(max_iter=2), examples, labels, cv=2)
    assert tuple(map(len, found)) == sizes
    assert np.array_equal(found[3], StructuredSVM(max_iter=2).fit(examples[:2], labels[:2]).predict(examples)[3])


def test_a_fit_lets_go_of_the_training_set():
    examples, labels = noisy()
    svm, example = StructuredSVM(max_iter=1).fit(examples, labels), weakref.ref(examples[0])
    del examples
    gc.collect()
    assert example() is None
    assert svm.n_iter_ == 1


@pytest.mark.parametrize("shape", [(), (3,), (3, 3), (1, 1, 3), (3, 1, 3), (1, 9, 3)])
def test_hinge_broadcasts_no_unaries(shape):
    with pytest.raises(ValueError, match="unaries has shape"):
        Hinge(dyninf.grid(np.zeros((3, 3, 3)), dyninf.Potts()))(np.zeros(shape), np.zeros(9, int))


@pytest.mark.parametrize("dtype", [object, None])
@pytest.mark.parametrize("labels", [[1, np.nan], [1, 0.5], ["a", None], ["a", 1], [None, None], [1j, 2]])
def test_fit_and_score_refuse_the_same_labels(labels, dtype):
    examples = [chain(np.eye(2))]
    svm = StructuredSVM(max_iter=1).fit(examples, [np.array([0, 1], object)])
    for method in (svm.fit, svm.score):
        with pytest.raises(ValueError, match="labels must be"):
            method(examples, [np.array(labels, dtype) if dtype else labels])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: StructuredSVM(max_iter=1).fit(*noisy()).score(noisy([1])[0], [["1"]]), "classes_ holds numbers"),
        (lambda: StructuredSVM().fit(noisy([1, 1])[0], [[1], ["1"]]), "holds strings"),
        (lambda: StructuredSVM(class_weight={9: -1}).fit(*noisy()), "not negative"),
        (lambda: StructuredPerceptron(average="no").fit(*noisy()), "True or False"),
        (lambda: Example(np.ones((4, 1)), [], shape=(2.0, 2.0)), "whole number"),
        (lambda: Example(np.ones((4, 1)), [], shape=4), "sequence"),
        (lambda: grid(np.ones((2, 2, 1)), neighbours=8.0), "neighbours"),
        (lambda: grid(np.ones((2, 2, 1)), neighbours="8"), "neighbours"),
        (lambda: chain(sparse.csr_array(np.eye(2) * 1j)), "real numbers"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
