"""`info`, `convert` and `energy`, and the files that `solve` reads and writes."""

import io
import json
import lzma
import signal
import subprocess
import sys

import pytest

import dyninf
from dyninf.cli import main
from tests.io.samples import saved

# The best labellings are 1 2 (weight 12), 0 0 (5) and 1 1 (2); 0 1 is forbidden.
MODEL = "MARKOV 2 2 3 2 1 0 2 0 1 2 1 2 6 5 0 1 0.5 1 6"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    saved(tmp_path, "a.uai", MODEL)

    def run(arguments, status=0, stdin=""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin.encode())))
        assert main(arguments.split()) == status
        return capsys.readouterr()

    return run


def test_info(run):
    facts = json.loads(run("info - --json", stdin=MODEL).out)
    assert [facts[name] for name in ("variables", "labels", "orders", "forbidden")] == [2, [2, 3], {"2": 1}, 1]
    assert "labels    2 to 3\n" in run("info a.uai").out
    assert "orders    none\n" in run("info -", stdin="MARKOV 0 0").out


def test_convert_keeps_the_energy(run):
    run("convert a.uai b.LG.gz")
    piped = run("convert b.LG.gz - --to lg").out
    result = json.loads(run("solve - --format lg --json", stdin=piped).out)
    assert (result["labels"], result["energy"]) == ([1, 2], pytest.approx(-2.48490665))


def test_convert_prints_nothing_of_a_model_that_it_refuses(run):
    printed = run("convert - - --format lg", 1, "MARKOV 2 2 2 1 2 0 1 4 0 0 0 -800")
    assert "underflows" in printed.err
    assert not printed.out


def test_energy_checks_a_result(run):
    run("solve a.uai --best 2 -o out")
    energies = json.loads(run("energy a.uai out --json").out)
    assert [energies["energy"], *energies["earlier"]] == pytest.approx([-2.48490665, -1.60943791])
    for text, cause in ("2 0 1", "forbids"), ("", "no labelling"), ("1 0", "2 variables"), ("2 0 3", "labelling 1"):
        assert cause in run("energy a.uai -", 1, f"MPE {text}").err


def test_evidence_is_picked_up_and_announced(run, tmp_path):
    (tmp_path / "a.uai.xz").write_bytes(lzma.compress(MODEL.encode()))
    saved(tmp_path, "a.uai.evid", "1 0 0")
    for name in "a.uai", "a.uai.xz":
        printed = run(f"solve {name} --json")
        assert json.loads(printed.out)["labels"] == [0, 0]
        assert "a.uai.evid" in printed.err
    assert json.loads(run("solve a.uai --json --no-evidence").out)["labels"] == [1, 2]
    assert "is an input" in run("solve a.uai -o a.uai.evid", 1).err


def test_a_bad_file_does_not_stop_the_rest(run, tmp_path):
    printed = run("solve absent.uai a.uai - --json -o .", 1, MODEL)
    lines = [(line["file"], "error" in line) for line in map(json.loads, printed.out.splitlines())]
    assert lines == [("absent.uai", True), ("a.uai", False), ("-", False)]
    assert (tmp_path / "a.uai.MPE").read_text() == (tmp_path / "stdin.MPE").read_text() == "MPE\n2 1 2\n"


def test_a_checkpoint_resumes_only_its_own_model(run, tmp_path):
    first, second = (json.loads(run("solve a.uai --json --checkpoint state").out) for _ in range(2))
    assert first["messages"] > second["messages"] == 0
    assert first["energy"] == pytest.approx(second["energy"])
    before = (tmp_path / "state").read_bytes()
    assert "another model" in run("solve - --checkpoint state", 1, MODEL + ".5").err
    assert "another model" in run("solve a.uai --evidence - --checkpoint state", 1, "1 0 0").err
    assert (tmp_path / "state").read_bytes() == before
    assert dyninf.Engine.load("state").solve().status == "optimal"


def test_plot(run, tmp_path):
    saved(tmp_path, "$^$.uai", MODEL)
    run("solve $^$.uai --plot picture.svg")
    assert "Energy and bound: optimal" in (tmp_path / "picture.svg").read_text()


@pytest.mark.parametrize(("name", "quiet"), [("dyninf", True), ("script.py", False)])
def test_ctrl_c_during_import(name, quiet):
    code = f"""
import signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.argv[0] = {name!r}
sys.addaudithook(lambda event, what: event == "import" and what[0] == "numba" and signal.raise_signal(signal.SIGINT))
import dyninf.cli
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert done.returncode == (130 if quiet else -signal.SIGINT)
    assert (done.stderr == "dyninf: interrupted\n") == quiet


@pytest.mark.parametrize("command", ["info b.uai.xz", "solve b.uai.xz", "convert b.uai.xz -", "energy b.uai.xz out"])
def test_max_bytes_admits_a_file_that_expands_hugely(run, tmp_path, monkeypatch, command):
    monkeypatch.setattr("dyninf.io.streams._ALWAYS_ALLOWED", 0)
    (tmp_path / "b.uai.xz").write_bytes(lzma.compress(MODEL.encode() + b" " * 10**6))
    saved(tmp_path, "out", "MPE 2 1 2")
    assert "--max-bytes" in run(command, 1).err
    assert run(f"{command} --max-bytes 2000000").out


def test_hdf5_goes_through_standard_input_once_it_is_named(run, tmp_path, monkeypatch, capsys):
    pytest.importorskip("h5py")
    run("convert a.uai b.h5")
    for options, status in ([], 1), (["--format", "h5"], 0):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO((tmp_path / "b.h5").read_bytes())))
        assert main(["solve", "-", "--json", *options]) == status
    printed = capsys.readouterr()
    assert "--format" in printed.err
    assert json.loads(printed.out)["labels"] == [1, 2]


def test_closed_output_is_an_error_line(run, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", None)
        assert "standard output is closed" in run("convert a.uai -", 1).err


def test_notes_stay_out_of_the_results_when_standard_error_is_closed(run, tmp_path, monkeypatch):
    saved(tmp_path, "a.uai.evid", "1 0 0")
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", None)
        printed = run("solve a.uai --json").out
        sys.stderr.close()
    assert json.loads(printed)["labels"] == [0, 0]


@pytest.mark.parametrize("command", ["solve a.uai --plot", "demo -o"])
def test_a_picture_that_needs_tex_is_refused_before_the_work(run, command):
    pytest.importorskip("matplotlib")
    pytest.importorskip("skimage")
    printed = run(f"{command} a.pgf", 1)
    assert "cannot draw a .pgf" in printed.err
    assert not printed.out


@pytest.mark.parametrize("command", ["solve a.uai --plot", "demo -o"])
def test_a_picture_that_fails_leaves_the_old_one(run, tmp_path, monkeypatch, command):
    pytest.importorskip("matplotlib")
    pytest.importorskip("skimage")

    def fill_the_disk(*_, **__):
        raise OSError("no space left")

    monkeypatch.setattr("matplotlib.backends.backend_svg.RendererSVG.finalize", fill_the_disk)
    saved(tmp_path, "a.svg", "old")
    assert "no space left" in run(f"{command} a.svg", 1).err
    assert (tmp_path / "a.svg").read_text() == "old"


@pytest.mark.parametrize("command", ["solve a.uai -o", "solve a.uai --checkpoint", "convert a.uai --to lg"])
@pytest.mark.parametrize("name", ["b.uai", "b.uai.gz", "link", "a.uai.evid"])
def test_no_output_replaces_what_another_run_reads(run, tmp_path, command, name):
    run("convert a.uai b.uai.gz")
    (tmp_path / "link").symlink_to(saved(tmp_path, "b.uai", MODEL))
    saved(tmp_path, "a.uai.evid", "1 0 0")
    before = (tmp_path / name).read_bytes()
    printed = run(f"{command} {name}", 1)
    assert name in printed.err
    assert not printed.out
    assert (tmp_path / name).read_bytes() == before


@pytest.mark.parametrize("command", ["solve a.uai --plot", "demo -o"])
def test_a_picture_replaces_no_model_result_or_snapshot(run, tmp_path, command):
    pytest.importorskip("matplotlib")
    pytest.importorskip("skimage")
    saved(tmp_path, "model", MODEL)
    run("solve a.uai -o labelling --checkpoint snapshot")
    for name in "model", "labelling", "snapshot":
        assert f"holds a {name}" in run(f"{command} {name}", 1).err


def test_outputs_in_a_folder_are_all_checked_first(run, tmp_path):
    saved(tmp_path, "b.uai", MODEL)
    saved(tmp_path, "b.uai.MPE", MODEL)
    assert "holds a model" in run("solve a.uai b.uai -o .", 1).err
    assert not (tmp_path / "a.uai.MPE").exists()


def test_convert_replaces_another_model_only_if_told(run, tmp_path):
    saved(tmp_path, "b.uai", "MARKOV 0 0")
    assert "--overwrite" in run("convert a.uai b.uai", 1).err
    run("convert a.uai b.uai --overwrite")
    run("convert a.uai b.uai")
    assert dyninf.read("b.uai").n_nodes == 2


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/stdin")
def test_a_file_behind_standard_input_is_an_input(tmp_path):
    with (path := saved(tmp_path, "a.uai", MODEL)).open() as stdin:
        command = [sys.executable, "-m", "dyninf", "convert", "-", path, "--overwrite"]
        assert b"is an input" in subprocess.run(command, stdin=stdin, capture_output=True, check=False).stderr
    assert path.read_text() == MODEL


@pytest.mark.parametrize("options", ["", "--best 2"])
def test_a_run_with_no_labelling_keeps_the_result(run, tmp_path, options):
    saved(tmp_path, "b.uai", "MARKOV 2 2 2 1 2 0 1 4 0 1 1 0")
    run("solve b.uai -o out")
    before = (tmp_path / "out").read_text()
    assert "out keeps its own" in run(f"solve b.uai -o out --time-limit 0 {options}").err
    printed = run(f"solve b.uai -o out --evidence - {options}", 1, "2 0 0 1 0")
    assert "does not fit" in printed.err
    assert "infeasible" in printed.out
    assert (tmp_path / "out").read_text() == before


def test_the_observed_variables_are_counted(run, tmp_path):
    saved(tmp_path, "out", "MPE 2 0 0")
    for command in "solve a.uai", "energy a.uai out", "convert a.uai -":
        assert "observes 1 of 2 variables" in run(f"{command} --evidence -", stdin="2 0 0 0 0").err
    saved(tmp_path, "a.uai.evid", "0")
    printed = run("solve a.uai --json")
    assert "observes 0 of 2 variables (--no-evidence" in printed.err
    assert json.loads(printed.out)["observed"] == 0
