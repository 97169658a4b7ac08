"""What the scenarios on fusion moves share: generators by name, options and a report."""

import argparse

import dyninf
from dyninf import fusion
from dyninf.primal.operators.fuser import OPERATORS
from scenarios import running

FROM_MESSAGES = {
    "trws": fusion.TRWS(),
    "mplp": fusion.MPLP(),
    "lbp": fusion.LoopyBP(),
    "bps": fusion.SequentialBP(),
    "roundings": fusion.Roundings(),
    "history": fusion.History(),
}


def generators(picture: tuple[int, ...] | None = None) -> dict[str, fusion.Generator]:
    """Those that suit a model. `picture` is the shape of one with only compiled factors, which send no messages."""
    common = {
        "expansion": fusion.Expansion(),
        "swap": fusion.Swap(),
        "uniform": fusion.Uniform(),
        "marginals": fusion.LocalMarginals(),
        "forest": fusion.Forest(),
    }
    if picture is None:
        return common | FROM_MESSAGES
    return common | {
        "blurred-uniform": fusion.BlurredUniform(sigma=1, radius=8, shape=picture),
        "blurred-marginals": fusion.BlurredMarginals(temperature=4, sigma=1, shape=picture),
    }


def options(
    name: str, description: str | None, generator: str, operator: str, *, picture: bool = False
) -> argparse.ArgumentParser:
    parser = running.picture_options(name, description)
    names = list(generators(() if picture else None))
    parser.add_argument("--generator", choices=names, default=generator, help=f"default {generator}")
    parser.add_argument("--operator", choices=OPERATORS, default=operator, help=f"default {operator}")
    parser.add_argument("--moves", type=int, default=1000, help="the most moves; default 1000")
    parser.add_argument("--time-limit", type=running.positive, default=20.0, help="seconds; default 20")
    return parser


def fuse(model: dyninf.Model, chosen: argparse.Namespace, picture: tuple[int, ...] | None = None) -> fusion.Outcome:
    generator = generators(picture)[chosen.generator]
    fusion.run(model, generator, chosen.operator, n_max=1, time_limit=1)  # compiles, outside the time limit
    outcome = fusion.run(model, generator, chosen.operator, n_max=chosen.moves, time_limit=chosen.time_limit)
    print(
        f"{model.n_nodes:,} nodes, {model.n_factors:,} factors; {chosen.generator} with {chosen.operator}: "
        f"energy {outcome.trace['energy'][0]:.2f} to {outcome.energy:.2f} "
        f"in {outcome.moves} moves and {outcome.seconds:.2f} s ({outcome.status})"
    )
    return outcome
