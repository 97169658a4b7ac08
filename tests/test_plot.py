import itertools
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import dyninf
from dyninf import plot


def new_axes():
    return Figure(figsize=(2, 2), dpi=30).subplots()


def noisy_grid(*shape):
    return dyninf.grid(np.random.default_rng(0).random((*shape, 3)), dyninf.Potts(), weights=0.3)


def mixed(seed=0):
    random = np.random.default_rng(seed)
    counts = [2, 3, 2, 3, 2, 2]
    model = dyninf.Model([random.random(count) for count in counts])
    for scope in [0, 1], [1, 2, 3], [3, 4], [4, 0], [2, 4], [5], [5, 1], []:
        table = random.random([counts[node] for node in scope]) * 3
        model.add_factors(np.array([scope], int), dyninf.Table(table))
    return model


def infeasible():
    model = noisy_grid(2, 2)
    model.forbid(0, [0, 1, 2])
    return model


@pytest.mark.parametrize(
    "make", [lambda: noisy_grid(4, 5), lambda: noisy_grid(3, 2, 4), mixed, infeasible, lambda: dyninf.Model([])]
)
def test_every_plot_draws_and_changes_nothing(make):
    engine, twin = dyninf.Engine(make()), dyninf.Engine(make())
    for _ in ("unsolved", "solved"):
        for draw in plot.messages, plot.gaps, plot.forest, plot.score_against_gain:
            ax = new_axes()
            assert draw(engine, ax=ax) is ax
            ax.figure.draw_without_rendering()
        twin.scores()
        result, expected = engine.solve(), twin.solve()
        assert (result.energy, result.bound, result.messages) == (expected.energy, expected.bound, expected.messages)
    for draw in plot.trace, plot.labels:
        draw(result, ax=new_axes()).figure.draw_without_rendering()


@pytest.mark.boundscheck
@pytest.mark.parametrize("seed", range(6))
def test_the_forest_spans_and_gains_what_enumeration_says(seed):
    engine = dyninf.Engine(mixed(seed))
    if seed % 2:
        engine.solve()
        engine.add_to_unaries([0, 4], [[3, 0], [0, 3]])
        engine.forbid(1, 0)
    nodes = range(6 if seed < 4 else 3)
    chosen, beliefs, scores = engine.forest([*nodes, 0]), engine.beliefs(), engine.scores()
    terms = [([node], beliefs[node]) for node in nodes]
    terms += [(engine.scopes(factor), engine.reparameterized(factor)) for factor in chosen.factors]
    labellings = map(np.array, itertools.product(*map(range, engine.label_counts)))
    least = min(sum(table[tuple(labels[scope])] - table.min() for scope, table in terms) for labels in labellings)
    assert chosen.gain == pytest.approx(least, abs=1e-9)
    assert chosen.score == pytest.approx(scores.nodes[nodes].sum() + scores.factors[chosen.factors].sum())
    assert 0 < sum(np.isin(engine.scopes(factor), nodes).sum() - 1 for factor in chosen.factors) < len(nodes)


def test_the_plots_show_the_numbers():
    engine = dyninf.Engine(noisy_grid(4, 5), schedule="forests")
    result = engine.solve()
    assert (plot.labels(result, ax=new_axes()).images[0].get_array() == result.labels).all()
    energy, bound = plot.trace(result, ax=new_axes()).lines
    assert (energy.get_ydata()[-1], bound.get_ydata()[-1]) == (result.energy, result.bound)
    heat = plot.messages([[0, 7], [3, 9]], since=[[0, 2], [3, 0]], ax=new_axes()).images[0]
    assert heat.get_array()[:, 1].tolist() == [5, 9]
    assert not heat.to_rgba(heat.get_array())[:, 0, :3].any()

    engine = dyninf.Engine(mixed())
    bars = plot.gaps(engine, ax=new_axes()).collections[0].get_segments()
    assert sum(bar[1, 1] for bar in bars) == pytest.approx(sum(map(np.sum, engine.gaps())))
    scores, gains = plot.score_against_gain(engine, samples=9, ax=new_axes()).collections[0].get_offsets().T
    assert len(scores) == 9
    assert (gains <= scores + 1e-9).all()


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: plot.gaps(mixed()), "must be a dyninf.Engine"),
        (lambda: plot.labels(mixed()), "must be a dyninf.Result"),
        (lambda: plot.labels([0, 2], colours=["red"]), "there is a label 2"),
        (lambda: plot.messages([1, 2], since=[2, 2]), "earlier"),
        (lambda: plot.forest(dyninf.Engine(mixed()), positions=[[0, 0]]), "positions"),
        (lambda: plot.forest(dyninf.Engine(mixed()), positions=np.ones((6, 2), bool)), "booleans"),
        (lambda: plot.forest(dyninf.Engine(mixed()), positions=pd.DataFrame(np.ones((6, 2)))[::-1]), "index"),
        (lambda: plot.forest(dyninf.Engine(mixed()), positions=np.ma.masked_equal(np.eye(6, 2), 1)), "masked"),
        (lambda: plot.labels(np.ma.masked_equal([0, 9], 9)), "masked"),
        (lambda: plot.labels(pd.Series([2, 0, 1]).sort_values()), "index"),
        (lambda: plot.labels([0, 1], colours=pd.Series({1: "red", 0: "blue"})), "index"),
        (lambda: plot.messages([True, False]), "booleans"),
        (lambda: plot.messages([1, 2], since=[True, False]), "booleans"),
        (lambda: plot.messages([1, 2], since=np.ma.masked_equal([0, 1], 1)), "masked"),
        (lambda: plot.messages([1, 2], since=pd.Series({1: 0, 0: 1})), "index"),
    ],
)
def test_bad_input_is_named(call, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        call()


def test_a_mask_and_a_table_are_pictures_of_labels():
    for labels in np.eye(2, dtype=bool), pd.DataFrame(np.eye(2, dtype=int), index=["top", "bottom"]):
        assert plot.labels(labels, ax=new_axes()).images[0].get_array().tolist() == [[1, 0], [0, 1]]


def test_a_missing_extra_says_what_to_install():
    code = "import sys; sys.modules['matplotlib'] = None; import dyninf; dyninf.plot"
    assert (
        b"pip install matplotlib"
        in subprocess.run([sys.executable, "-c", code], capture_output=True, check=False).stderr
    )


def test_printing():
    assert repr(dyninf.Engine(mixed())) == "<Engine: 6 nodes, 2 to 3 labels, 8 factors>"
    result = dyninf.solve(dyninf.Model([[2.5, 3]]))
    assert repr(result).startswith("<Result: status optimal, energy 2.5, bound 2.5,")
    assert ">2.5</td>" in result._repr_html_()
    assert "&lt;i&gt;" in type("<i>", (dyninf.Model,), {})([[0]])._repr_html_()
