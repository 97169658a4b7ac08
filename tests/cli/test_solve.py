import itertools
import json
import math
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import dyninf
from dyninf.cli import main
from tests.io.samples import CLEAN, naive_energy, naive_tables, saved

CHECKOUT = Path(__file__).parents[2]


@pytest.fixture
def model(tmp_path):
    return str(saved(tmp_path, "model.uai", CLEAN))


def optimum(allowed=lambda labels: True):
    counts, tables = naive_tables(CLEAN)
    labellings = filter(allowed, itertools.product(*map(range, counts)))
    return min((naive_energy(tables, labels), list(labels)) for labels in labellings)


def strict_json(text):
    return json.loads(text, parse_constant=pytest.fail)


def test_summary_and_result_file(model, tmp_path, capsys):
    assert main(["solve", model, "-o", str(tmp_path / "out.MPE")]) == 0
    printed = capsys.readouterr()
    rows = dict(line.split(maxsplit=1) for line in printed.out.splitlines())
    energy, labels = optimum()
    assert float(rows["energy"]) == pytest.approx(energy)
    assert float(rows["bound"]) <= energy + 1e-9
    assert rows["labels"] == " ".join(map(str, labels))
    assert (tmp_path / "out.MPE").read_text() == f"MPE\n4 {rows['labels']}\n"
    assert printed.err == ""


def test_json_with_evidence(model, tmp_path, capsys):
    assert main(["solve", model, "--json", "--evidence", str(saved(tmp_path, "e", "1 1 2"))]) == 0
    result = strict_json(capsys.readouterr().out)
    energy, labels = optimum(lambda labels: labels[1] == 2)
    assert labels != optimum()[1]
    assert (result["energy"], result["labels"]) == (pytest.approx(energy), labels)


def test_an_infeasible_model_gives_valid_json_and_no_solution(tmp_path, capsys):
    path = saved(tmp_path, "m.uai", "MARKOV 2 2 2 1 2 0 1 4 0 0 0 0")
    assert main(["solve", str(path), "--json", "-o", str(tmp_path / "out")]) == 0
    result = strict_json(capsys.readouterr().out)
    assert (result["status"], result["energy"], result["bound"], result["gap"]) == ("infeasible", None, None, 0)
    assert (tmp_path / "out").read_text() == "MPE\n"


@pytest.fixture
def frustrated(tmp_path):
    """Five binary variables that all want to differ: no bound from messages closes the gap."""
    pairs = list(itertools.combinations(range(5), 2))
    scopes = "".join(f"2 {a} {b} " for a, b in pairs)
    tables = "".join(f"4 {-1 - a / 10} 0 0 {-1 - b / 10} " for a, b in pairs)
    return str(saved(tmp_path, "frustrated.LG", f"MARKOV 5 2 2 2 2 2 10 {scopes}{tables}"))


@pytest.mark.parametrize(("option", "value", "status"), [("--gap", "5", "gap"), ("--time-limit", "0", "time_limit")])
def test_limits_reach_the_solver(frustrated, capsys, option, value, status):
    assert main(["solve", frustrated, "--json", option, value]) == 0
    assert strict_json(capsys.readouterr().out)["status"] == status


def all_energies(path):
    return sorted(map(dyninf.read(path).energy, itertools.product(range(2), repeat=5)))


def test_exact_closes_the_gap(frustrated, capsys):
    for options, status in ([], "stalled"), (["--exact"], "optimal"):
        assert main(["solve", frustrated, "--json", *options]) == 0
        result = strict_json(capsys.readouterr().out)
        assert result["status"] == status
    assert result["bound"] == pytest.approx(all_energies(frustrated)[0])


@pytest.mark.parametrize("count", [1, 4, 40])
def test_the_best_in_every_format(frustrated, tmp_path, capsys, count):
    energies = all_energies(frustrated)[:count]
    assert main(["solve", frustrated, "--best", str(count), "--json", "-o", str(tmp_path / "out")]) == 0
    result = strict_json(capsys.readouterr().out)
    labellings = [item["labels"] for item in result["best"]]
    assert (result["status"], result["labels"]) == ("optimal", labellings[0])
    assert [item["energy"] for item in result["best"]] == pytest.approx(energies)
    assert list(map(dyninf.read(frustrated).energy, labellings)) == pytest.approx(energies)
    lines = [" ".join(map(str, [5, *labels])) for labels in labellings]
    assert (tmp_path / "out").read_text().splitlines() == ["MPE", *"\n-BEGIN-\n".join(reversed(lines)).splitlines()]

    assert main(["solve", frustrated, "--best", str(count)]) == 0
    rows = dict(line.split(maxsplit=1) for line in capsys.readouterr().out.splitlines())
    assert int(rows["found"]) == len(energies)
    for rank, labels in enumerate(labellings[1:], 2):
        energy, *changes = rows[f"#{rank}"].split()
        assert float(energy) == pytest.approx(energies[rank - 1])
        assert changes == [f"{node}={label}" for node, label in enumerate(labels) if label != labellings[0][node]]


def test_the_best_of_nothing_and_in_no_time(frustrated, tmp_path, capsys):
    path = saved(tmp_path, "m.uai", "MARKOV 2 2 2 1 2 0 1 4 0 0 0 0")
    assert main(["solve", str(path), "--best", "3", "--json", "-o", str(tmp_path / "out")]) == 0
    result = strict_json(capsys.readouterr().out)
    assert (result["status"], result["energy"], result["gap"], result["best"]) == ("infeasible", None, 0, [])
    assert (tmp_path / "out").read_text() == "MPE\n"
    assert main(["solve", frustrated, "--best", "3", "--json", "--time-limit", "0"]) == 0
    result = strict_json(capsys.readouterr().out)
    assert [result["status"], *(item["status"] for item in result["best"])] == ["time_limit"] * 2


def test_ctrl_c_while_solving_reports_the_best_so_far(frustrated, tmp_path, monkeypatch, capsys):
    solve = dyninf.Engine.solve

    def solve_and_press(engine, callback, **options):
        def press(progress):
            callback(progress)
            signal.raise_signal(signal.SIGINT)
            return callback(progress)

        return solve(engine, callback=press, **options)

    monkeypatch.setattr(dyninf.Engine, "solve", solve_and_press)
    assert main(["solve", frustrated, "--json", "-o", str(tmp_path / "out"), "--checkpoint", str(tmp_path)]) == 130
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    result = strict_json(capsys.readouterr().out)
    assert result["status"] == "interrupted"
    assert math.isclose(result["energy"], dyninf.read(frustrated).energy(result["labels"]))
    assert (tmp_path / "out").read_text().split()[2:] == list(map(str, result["labels"]))
    assert dyninf.Engine.load(tmp_path / "frustrated.LG.snapshot").n_nodes == 5


def test_ctrl_c_before_solving(model, monkeypatch, capsys):
    def press(*arguments, **options):
        raise KeyboardInterrupt

    monkeypatch.setattr(dyninf, "read", press)
    assert main(["solve", model]) == 130
    assert capsys.readouterr() == ("", "dyninf: interrupted\n")


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ("", 2, "COMMAND"),
        ("solve", 2, "FILE"),
        ("solve absent.uai", 1, "absent.uai: No such file"),
        ("solve cut.uai", 1, "cut.uai, line 2: the file ends early"),
        ("solve model.uai --evidence absent", 1, "absent: No such file"),
        ("solve model.uai --gap nan", 2, "--gap"),
        ("solve model.uai --time-limit -1", 2, "--time-limit"),
        ("solve model.uai --time-limit 5s", 2, "'5s'"),
        ("solve model.uai --best 0", 2, "1 or more"),
        ("solve model.uai --best 2.5", 2, "'2.5'"),
        ("solve model.uai --best 2 --gap 1", 2, "--best"),
        ("solve model.uai -o absent/out", 2, "no folder absent"),
        ("solve model.uai -o absent/", 2, "no folder absent"),
        ("solve model.uai cut.uai -o out", 2, "takes a folder"),
        ("solve model.uai model.uai.xz -o .", 1, "two outputs"),
        ("solve model.uai -o out --checkpoint out", 1, "two outputs"),
        ("solve model.uai --checkpoint cut.uai", 1, "not a dyninf snapshot"),
        ("solve model.uai --best 2 --checkpoint out", 2, "--best"),
        ("solve model.uai --plot out.txt", 1, ".png"),
        ("solve - -", 1, "only once"),
        ("convert model.uai ./model.uai", 1, "is an input"),
        ("convert model.uai .", 2, "is a folder"),
        ("convert model.uai out.txt", 1, ".LG"),
        ("info cut.uai", 1, "cut.uai, line 2"),
        ("energy model.uai cut.uai", 1, "MPE"),
        ("solve model.uai -o ./model.uai", 1, "is an input"),
    ],
)
def test_an_error_is_one_line(model, tmp_path, monkeypatch, capsys, arguments, status, cause):
    saved(tmp_path, "cut.uai", "MARKOV\n3")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit) as stop:
        sys.exit(main(arguments.split()))
    printed = capsys.readouterr()
    assert (stop.value.code, printed.out, printed.err.count("\n")) == (status, "", 1)
    assert cause in printed.err
    assert Path(model).read_text() == CLEAN


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], cwd=CHECKOUT, capture_output=True, text=True, check=False)


def test_as_a_module(model):
    assert strict_json(python("-m", "dyninf", "solve", model, "--json").stdout)["labels"] == optimum()[1]
    assert python("-m", "dyninf", "solve", model + ".absent").returncode == 1


def test_starting_imports_no_drawing_library():
    loaded = python("-c", "import sys, dyninf.cli; print(*sys.modules)").stdout.split()
    assert "dyninf.cli.demo" in loaded
    assert not {"rich", "matplotlib", "skimage"} & set(loaded)
