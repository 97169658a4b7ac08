"""The learners against enumeration, a general QP solver, and scikit-learn's tools."""

import itertools
import pickle

import numpy as np
import pytest
from scipy import optimize, sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV

import dyninf
from dyninf import learning, tuning
from dyninf.learning import Example, StructuredPerceptron, StructuredSVM
from dyninf.learning.crf import PAIRWISE, LinearCRF
from scenarios import noisy_pictures

K = 3
LEARNERS = [StructuredSVM, StructuredPerceptron]
CHAIN, CLIQUE = [(0, 1), (2, 1), (2, 3)], list(itertools.combinations(range(4), 2))


def tiny(edges, count=3):
    rng = np.random.default_rng(0)
    raw = [(rng.normal(size=(4, 2)), edges, rng.normal(size=(len(edges), 2))) for _ in range(count)]
    return raw, [Example(*parts) for parts in raw], [rng.permutation([0, 1, 2, k % K]) for k in range(count)]


def sequences(count, seed=0):
    """Labels count upwards, and only the first is seen."""
    labels = [(start + np.arange(6)) % K for start in np.random.default_rng(seed).integers(K, size=count)]
    return [learning.chain(np.eye(K)[y] * (np.arange(6) == 0)[:, None]) for y in labels], labels


def joint_features(raw, labels, pairwise):
    nodes, edges, edge_features = raw
    unary, pair = np.zeros((nodes.shape[1], K)), np.zeros((edge_features.shape[1], K, K))
    for row, label in zip(nodes, labels, strict=True):
        unary[:, label] += row
    for row, (first, second) in zip(edge_features, edges, strict=True):
        pair[:, labels[first], labels[second]] += row
    return np.concatenate([unary, pair if pairwise == "full" else (pair * (1 - np.eye(K))).sum((1, 2))], axis=None)


def margins(raw, truth, pairwise, class_weights):
    """The feature difference and the loss of every labelling."""
    every = np.array(list(itertools.product(range(K), repeat=4)))
    features = np.array([joint_features(raw, labels, pairwise) for labels in every])
    return features - joint_features(raw, truth, pairwise), (every != truth) @ class_weights[truth]


def objective(weights, c, constraints):
    return weights @ weights / 2 + c * sum((losses - rows @ weights).max() for rows, losses in constraints)


def optimum(c, constraints, pairwise):
    size, count = constraints[0][0].shape[1], len(constraints)
    matrix = np.vstack([np.c_[rows, np.tile(np.eye(count)[k], (K**4, 1))] for k, (rows, _) in enumerate(constraints)])
    lowest = np.full(size + count, -np.inf)
    if pairwise == "potts":
        lowest[size - 2 : size] = 0
    found = optimize.minimize(
        lambda x: (x[:size] @ x[:size] / 2 + c * x[size:].sum(), np.r_[x[:size], np.full(count, c)]),
        np.r_[np.zeros(size), np.full(count, 20.0)],
        jac=True,
        method="SLSQP",
        bounds=optimize.Bounds(lowest),
        constraints=optimize.LinearConstraint(matrix, np.concatenate([losses for _, losses in constraints])),
        tol=1e-9,
    )
    assert found.success
    return found.fun


@pytest.mark.parametrize("pairwise", PAIRWISE)
@pytest.mark.parametrize("kind", [np.asarray, sparse.coo_matrix])
def test_costs_and_features_match_the_definition(pairwise, kind):
    rng, crf = np.random.default_rng(1), LinearCRF(K, 2, 2, pairwise)
    (raw,), _, (truth,) = tiny(CLIQUE, 1)
    example, weights = Example(kind(raw[0]), raw[1], kind(raw[2])), rng.normal(size=crf.size)
    engine = crf.new_engine(example, *crf.costs(example, -weights), fusion=False)
    unaries, pairs = crf.costs(example, weights)
    crf.edit(engine, unaries, pairs)
    for labels in [truth, *rng.integers(K, size=(10, 4))]:
        features = joint_features(raw, labels, pairwise)
        assert engine.energy(labels) == pytest.approx(weights @ features)
        assert unaries[range(4), labels].sum() + crf.edge_energy(example, pairs, labels) == pytest.approx(
            weights @ features
        )
        assert np.allclose(crf.difference(example, labels, truth), features - joint_features(raw, truth, pairwise))


@pytest.mark.parametrize("pairwise", PAIRWISE)
@pytest.mark.parametrize(
    ("edges", "options"), [(CHAIN, {}), (CLIQUE, {}), (CLIQUE, {"inference_gap": 0.5, "inference_sweeps": 1})]
)
def test_the_duality_gap_brackets_the_optimum(pairwise, edges, options):
    raws, examples, labels = tiny(edges)
    svm = StructuredSVM(0.3, pairwise=pairwise, class_weight={0: 2.0}, max_iter=200, **options).fit(examples, labels)
    constraints = [margins(raw, y, pairwise, np.array([2.0, 1, 1])) for raw, y in zip(raws, labels, strict=True)]
    best, reached = optimum(0.3, constraints, pairwise), objective(svm.weights_, 0.3, constraints)
    assert svm.dual_objective_ - 1e-6 <= best <= reached + 1e-6
    assert reached <= svm.objective_ + 1e-9
    assert svm.duality_gap_ == pytest.approx(svm.objective_ - svm.dual_objective_)
    if edges is CHAIN:
        assert svm.duality_gap_ <= 0.01 * svm.objective_
        assert svm.n_iter_ <= 30
    if pairwise == "potts":
        assert (svm.edge_weights_ >= 0).all()


@pytest.mark.parametrize("sweeps", [16, None])
def test_steps_send_far_fewer_messages_than_full_solves(sweeps, monkeypatch):
    task, solve, sent = noisy_pictures.generated(4, 24, 0), dyninf.Engine.solve, []

    def counted(engine, **options):
        full = solve(engine.copy())
        sent.append(((result := solve(engine, **options)).messages, full.messages))
        return result

    monkeypatch.setattr(dyninf.Engine, "solve", counted)
    svm = StructuredSVM(0.01, pairwise="potts", inference_sweeps=sweeps, check_every=30).fit(*task)
    assert svm.n_iter_ == 30
    lazy, full = np.sum(sent[: 30 * 4], axis=0)
    assert lazy < full / 2


def test_the_perceptron_averages_its_steps():
    (raw,), examples, labels = tiny(CHAIN, 1)
    fitted = [StructuredPerceptron(average=False, max_iter=n).fit(examples, labels) for n in (1, 2)]
    rows, _ = margins(raw, labels[0], "full", np.ones(K))
    first, second = (one.weights_ for one in fitted)
    assert np.allclose(second, first + rows[(rows @ first).argmin()])
    assert np.allclose(StructuredPerceptron(max_iter=2).fit(examples, labels).weights_, (first + second) / 2)


@pytest.mark.parametrize("learner", LEARNERS)
def test_edges_carry_what_nodes_do_not_show(learner):
    names = np.array(["a", "b", "c"])
    (examples, labels), (unseen, truths) = sequences(20), sequences(5, seed=1)
    fitted = learner().fit(examples, [names[y] for y in labels])
    assert np.array_equal(fitted.predict(unseen), names[truths])
    assert fitted.score(unseen[:1], [names[np.r_[truths[0][:3], (truths[0][3:] + 1) % K]]]) == 0.5


@pytest.mark.parametrize("learner", LEARNERS)
def test_resuming_goes_on_where_training_stopped(learner):
    _, examples, labels = tiny(CHAIN, 6)
    whole = learner(max_iter=6).fit(examples, labels)
    half = learner(max_iter=3, warm_start=True).fit(examples, labels)
    assert np.allclose(pickle.loads(pickle.dumps(half)).fit(*tiny(CHAIN, 6)[1:]).weights_, whole.weights_)
    with pytest.raises(ValueError, match="same examples"):
        half.fit(examples[::-1], labels)
    assert np.allclose(half.fit(examples, labels).weights_, whole.weights_)
    assert half.n_iter_ == 6
    light = pickle.loads(pickle.dumps(whole))
    assert np.array_equal(light.predict(examples), whole.predict(examples))
    with pytest.raises(ValueError, match="cannot resume"):
        light.set_params(warm_start=True).fit(examples, labels)


@pytest.mark.parametrize("kept", [0, 2, 5])
def test_the_memory_budget_sets_how_many_engines_stay_warm(kept, monkeypatch):
    _, examples, labels = tiny(CHAIN, 5)
    made, make = [], dyninf.Engine
    monkeypatch.setattr(dyninf, "Engine", lambda *given, **options: made.append(1) or make(*given, **options))
    size = LinearCRF(K, 2, 2, "full").engine_bytes(examples[0])
    StructuredSVM(max_iter=3, cache_size=(kept + 0.5) * size / 2**20).fit(examples, labels)
    assert len(made) == kept + 4 * (5 - kept)  # three passes and a check


def test_scikit_learn_can_search_and_clone():
    search = GridSearchCV(StructuredSVM(max_iter=20), {"pairwise": ["potts", "full"]}, cv=2).fit(*sequences(24))
    assert (search.best_params_, search.best_score_) == ({"pairwise": "full"}, 1.0)
    with pytest.raises(NotFittedError):
        clone(search.best_estimator_).predict(sequences(1)[0])


def test_balanced_class_weights_are_inverse_frequencies(capsys):
    examples, labels = [learning.chain(np.ones((4, 1)))], [[0, 0, 0, 1]]
    balanced = StructuredSVM(class_weight="balanced", max_iter=3, verbose=True).fit(examples, labels)
    assert (
        balanced.objective_ == StructuredSVM(class_weight={0: 2 / 3, 1: 2}, max_iter=3).fit(examples, labels).objective_
    )
    assert capsys.readouterr().err.count("pass ") == 3


@pytest.mark.parametrize("pairwise", PAIRWISE)
@pytest.mark.parametrize(("shape", "neighbours"), [((1, 1), 4), ((1, 4), 8), ((3, 4), 8), ((2, 3, 2), None)])
def test_grids_keep_their_shape(shape, neighbours, pairwise):
    labels = np.indices(shape)[1] % 2
    example = learning.grid(np.eye(2)[labels], neighbours=neighbours)
    assert np.array_equal(StructuredSVM(pairwise=pairwise).fit([example], [labels]).predict([example])[0], labels)


def test_a_grid_gives_its_function_both_ends_and_the_direction():
    example = learning.grid(np.arange(1.0, 5).reshape(2, 2, 1), lambda *parts: np.hstack(parts))
    assert example.pairs.times(np.eye(4)).tolist() == [[1, 3, 1, 0], [2, 4, 1, 0], [1, 2, 0, 1], [3, 4, 0, 1]]


ONES = np.ones((3, 2))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Example(np.ones(3), []), "two axes"),
        (lambda: Example(ONES[:0], []), "needs a node"),
        (lambda: Example(ONES * np.nan, []), "finite"),
        (lambda: Example(ONES, [(0, 3)]), "3 nodes"),
        (lambda: Example(ONES, [(1, 1)]), "different nodes"),
        (lambda: Example(ONES, [(0.0, 1.0)]), "integers"),
        (lambda: Example(ONES, [(0, 1)], ONES), "3 rows"),
        (lambda: Example(ONES, [], shape=(2, 2)), "shape"),
        (lambda: learning.grid(ONES), "H, W, F"),
        (lambda: learning.grid(ONES[None], neighbours=5), "neighbours"),
        (lambda: StructuredSVM().fit([], []), "no examples"),
        (lambda: StructuredSVM().fit([ONES], [[0, 1, 1]]), "make it with"),
        (lambda: StructuredSVM().fit([Example(ONES, [])], []), "0 labellings"),
        (lambda: StructuredSVM().fit([Example(ONES, [])], [[0, 1]]), r"y\[0\] has shape"),
        (lambda: StructuredSVM().fit([Example(ONES, [])], [[0, 1, 0.5]]), "fractions"),
        (lambda: StructuredSVM(max_iter=1).fit(*sequences(2)).predict([Example(ONES, [])]), "2 node features"),
        (lambda: StructuredSVM(0).fit(*sequences(2)), "C is 0"),
        (lambda: StructuredSVM(pairwise="ising").fit(*sequences(2)), "pairwise"),
        (lambda: StructuredSVM(inference_sweeps=0).fit(*sequences(2)), "inference_sweeps"),
        (lambda: StructuredSVM(class_weight={"1": 1}).fit(*sequences(2)), "holds strings"),
        (lambda: StructuredSVM(class_weight={1: -1}).fit(*sequences(2)), "not negative"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_by_default_engines_that_are_not_kept_get_no_limit_on_sweeps(monkeypatch):
    monkeypatch.setattr(tuning, "WARM_SWEEPS", 1)
    task = noisy_pictures.generated(3, 24, 0)

    def weights(**options):
        return StructuredSVM(0.02, pairwise="potts", max_iter=20, cache_size=0, **options).fit(*task).weights_

    np.testing.assert_array_equal(weights(), weights(inference_sweeps=None))
    np.testing.assert_array_equal(weights(inference_sweeps=np.uint8(1)), weights(inference_sweeps=1))
    assert (weights() != weights(inference_sweeps=1)).any()
