"""Masks, pandas objects, mapped arrays, and scikit-learn's tools."""

import joblib
import numpy as np
import pytest
import sklearn
from scipy import sparse
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline

import dyninf
from dyninf.learning import Example, Hinge, StructuredPerceptron, StructuredSVM, chain, grid

RNG = np.random.default_rng(0)
Y = RNG.integers(3, size=(6, 8))
FEATURES = np.eye(3)[Y] + RNG.normal(0, 0.7, (6, 8, 3))
X = [chain(features) for features in FEATURES]
MODEL = dyninf.grid(np.zeros((2, 4, 3)), dyninf.Potts(), 0.2)


@pytest.fixture
def pd():
    return pytest.importorskip("pandas")


def fitted(examples=X, labels=Y, **options):
    return StructuredSVM(max_iter=2, **options).fit(examples, labels)


def hide_first(values):
    hidden = np.ma.array(values, copy=True)
    hidden[(0,) * hidden.ndim] = np.ma.masked
    return hidden


@pytest.mark.parametrize(
    "labels",
    [
        hide_first(Y),
        list(map(hide_first, Y)),
        [list(hide_first(own)) for own in Y],
        [list(hide_first(own.reshape(2, 4))) for own in Y],
        hide_first(Y.astype(str)),
    ],
)
def test_masked_labels_are_refused(labels):
    svm = fitted()
    for method in (svm.fit, svm.score):
        with pytest.raises(ValueError, match=r"y\[0\] has masked labels"):
            method(X, labels)


def test_a_mask_that_hides_nothing_is_taken():
    examples = [chain(np.ma.masked_invalid(features)) for features in FEATURES]
    assert fitted(examples, np.ma.masked_equal(Y, -1)).weights_.tolist() == fitted().weights_.tolist()


@pytest.mark.parametrize(
    "call",
    [
        lambda: chain(hide_first(FEATURES[0])),
        lambda: chain(FEATURES[0], hide_first(np.ones((7, 1)))),
        lambda: grid(hide_first(FEATURES)),
        lambda: grid(FEATURES, lambda first, *_: hide_first(first)),
        lambda: Example(FEATURES[0], hide_first([[0, 1]])),
        lambda: fitted().score(X, Y, hide_first(np.ones(6))),
        lambda: Hinge(MODEL, hide_first(np.ones(3))),
        lambda: Hinge(MODEL)(hide_first(FEATURES[0]), Y[0]),
        lambda: Hinge(MODEL)(FEATURES[0], hide_first(Y[0])),
        lambda: Hinge(MODEL)(FEATURES[0], Y[0], hide_first(MODEL.weights())),
        lambda: dyninf.solve_all([MODEL], start=hide_first(Y[0])),
    ],
)
def test_other_masked_entries_are_refused(call):
    with pytest.raises(ValueError, match="mask"):
        call()


def test_booleans_are_two_classes_or_refused():
    svm = fitted(labels=Y > 0, class_weight={True: 2})
    assert svm.predict(X)[0].dtype == bool
    assert svm.score(X, Y > 0) == svm.score(X, np.sign(Y))
    for call in (
        lambda: fitted(labels=np.sign(Y) * 255).score(X, Y > 0),
        lambda: fitted(labels=[Y[0] > 0, *Y[1:]]),
        lambda: fitted(class_weight={True: 2}),
    ):
        with pytest.raises(ValueError, match="booleans"):
            call()
    with pytest.raises(ValueError, match="integers"):
        Example(np.ones((2, 1)), ~np.eye(2, dtype=bool))


def test_rows_of_pandas_objects_are_taken_in_order(pd):
    index, expected = [3, 5, 0, 1, 4, 2], fitted()
    examples = pd.Series([chain(pd.DataFrame(own, index=range(9, 1, -1)).convert_dtypes()) for own in FEATURES], index)
    series = [pd.Series(own, range(9, 1, -1), kind) for own, kind in zip(Y, ["Int64", "category"] * 3, strict=True)]
    for labels in (pd.Series(list(Y), index), pd.DataFrame(Y, index), pd.DataFrame(Y).convert_dtypes(), series):
        assert fitted(examples, labels).weights_.tolist() == expected.weights_.tolist()
        assert expected.score(examples, labels) == expected.score(X, Y)
    models = [dyninf.Model([[cost]]) for cost in range(6)]
    assert [result.energy for result in dyninf.solve_all(pd.Series(models, index))] == list(range(6))
    with pytest.raises(TypeError, match="DataFrame"):
        fitted(examples.to_frame())


def test_shuffled_node_ids_are_refused(pd):
    features, labels = pd.DataFrame(FEATURES[0])[::-1], pd.Series(Y[0])[::-1]
    for call in (
        lambda: chain(features),
        lambda: fitted(X[:1], [labels]),
        lambda: Hinge(MODEL)(features, Y[0]),
        lambda: Hinge(MODEL)(FEATURES[0], labels),
        lambda: Hinge(MODEL)(FEATURES[0], Y[0], pd.Series(MODEL.weights())[::-1]),
    ):
        with pytest.raises(ValueError, match="shuffled index"):
            call()


def test_nullable_and_mixed_columns_are_numbers(pd):
    frame = pd.DataFrame({"size": [0.5, 2], "upper": [True, False], "count": pd.array([3, 4], "Int64")})
    example = Example(frame, pd.DataFrame([[1, 0]], dtype="Int64"))
    assert example.nodes.times(np.eye(3)).tolist() == [[0.5, 1, 3], [2, 0, 4]]
    assert example.edges.tolist() == [[1, 0]]
    assert Hinge(dyninf.Model(np.zeros((2, 3))))(frame, [0, 0]).value == 3.5
    with pytest.raises(ValueError, match="missing"):
        chain(frame.reindex([0, 2]).convert_dtypes())
    with pytest.raises(ValueError, match="real numbers"):
        chain(frame.astype(str))


@pytest.mark.parametrize("dtype", ["Int64", "Float64", "boolean", "string", "category", float, object])
def test_missing_labels_are_refused(dtype, pd):
    with pytest.raises(ValueError, match="labels must be"):
        fitted([chain(np.eye(3))], [pd.Series([0, 1, None], dtype=dtype)])


def test_columns_must_agree(pd):
    frames = [pd.DataFrame(own, columns=list("abc")) for own in FEATURES]
    named, swapped = list(map(chain, frames)), chain(frames[0][list("bac")])
    svm = fitted(named)
    assert svm.score(X, Y) == svm.score(named, Y)
    for call in (lambda: svm.predict([swapped]), lambda: svm.engine(swapped), lambda: fitted([*named[1:], swapped])):
        with pytest.raises(ValueError, match="same columns"):
            call()
    assert svm.fit([swapped], Y[:1]).predict([swapped])[0].shape == (8,)


def test_a_series_of_class_weights_is_read_by_its_index(pd):
    weights = pd.Series({2: 5.0, 0: 1.0, 1: 0.5})
    assert fitted(class_weight=weights).weights_.tolist() == fitted(class_weight={2: 5, 1: 0.5}).weights_.tolist()
    assert Hinge(dyninf.Model(np.zeros((1, 3))), weights)(np.zeros((1, 3)), [2]).value == 5
    for index in ([1, 2, 3], [0, 0, 1], list("abc")):
        with pytest.raises(ValueError, match="index"):
            Hinge(MODEL, weights.set_axis(index))
    with pytest.raises(ValueError, match="twice"):
        fitted(class_weight=weights.set_axis([0, 0, 1]))


@pytest.mark.parametrize("mode", ["r", "r+"])
@pytest.mark.parametrize("pairwise", ["full", "potts"])
@pytest.mark.parametrize("learner", [StructuredSVM, StructuredPerceptron])
def test_a_mapped_estimator_resumes_and_its_file_stays(learner, pairwise, mode, tmp_path):
    examples = [chain(sparse.csr_array(FEATURES[0])), *X[1:]]
    trained = learner(pairwise=pairwise, max_iter=2, warm_start=True).fit(examples, Y)
    joblib.dump((trained, examples, Y), path := tmp_path / "trained")
    written = path.read_bytes()
    mapped, *data = joblib.load(path, mmap_mode=mode)
    assert mapped.score(*data) == trained.score(X, Y)
    assert mapped.fit(*data).weights_.tolist() == joblib.load(path)[0].fit(X, Y).weights_.tolist()
    assert path.read_bytes() == written


@pytest.mark.parametrize("mode", ["r", "r+"])
def test_mapped_arrays_are_only_read(mode, tmp_path):
    arrays = FEATURES, Y, np.array([[0, 1]]), sparse.csr_array(FEATURES[0]), np.ones(3), MODEL.weights()
    joblib.dump(arrays, path := tmp_path / "arrays")
    written = path.read_bytes()
    features, labels, edges, matrix, class_weights, weights = joblib.load(path, mmap_mode=mode)
    assert fitted([grid(features)], [labels]).score([grid(features)], [labels]) > 0.5
    assert Example(matrix, edges).edges.tolist() == [[0, 1]]
    assert Hinge(MODEL, class_weights)(features[0], labels[0], weights).value == Hinge(MODEL)(FEATURES[0], Y[0]).value
    assert path.read_bytes() == written


@pytest.mark.parametrize("mode", ["r", "r+"])
def test_a_mapped_hinge_goes_on_and_its_file_stays(mode, tmp_path):
    hinge = Hinge(MODEL, exact=True)
    hinge(FEATURES[0], Y[0], 0.5)
    joblib.dump(hinge, path := tmp_path / "hinge")
    written = path.read_bytes()
    assert joblib.load(path, mmap_mode=mode)(FEATURES[1], Y[1]).value == pytest.approx(hinge(FEATURES[1], Y[1]).value)
    assert path.read_bytes() == written


def test_other_processes_get_everything_mapped():
    with joblib.parallel_config("loky", max_nbytes=0):
        (resumed,) = joblib.Parallel(n_jobs=2)([joblib.delayed(fitted(warm_start=True).fit)(X, Y)])
        search = GridSearchCV(StructuredSVM(max_iter=2), {"C": [1.0]}, cv=2, n_jobs=2, error_score="raise").fit(X, Y)
    assert resumed.n_iter_ == 4
    assert search.best_score_ == cross_val_score(StructuredSVM(max_iter=2), X, Y, cv=2).mean()


@pytest.mark.parametrize("learner", [StructuredSVM, StructuredPerceptron])
def test_a_pipeline_scores_under_metadata_routing(learner):
    with sklearn.config_context(enable_metadata_routing=True):
        estimator = learner(max_iter=2)
        pipeline = make_pipeline(estimator).fit(X, Y)
        assert pipeline.score(X, Y) == estimator.score(X, Y)
        estimator.set_score_request(sample_weight=True)
        assert pipeline.score(X, Y, sample_weight=[0, 0, 0, 0, 2, 2]) == estimator.score(X[4:], Y[4:])


@pytest.mark.parametrize("weights", [[1, 1], [0] * 6, [-1, 1, 1, 1, 1, 1], [np.nan] * 6])
def test_bad_sample_weights_are_refused(weights):
    with pytest.raises(ValueError, match="sample_weight"):
        fitted().score(X, Y, weights)
