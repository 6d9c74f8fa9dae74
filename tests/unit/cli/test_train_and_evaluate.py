import csv
import json

import numpy as np
import pytest
from click.testing import CliRunner

from recallq.cli.main import main
from recallq.models.registry import MODEL_NAMES, load_model
from tests.support.classroom import classroom, log_lines

LINES = log_lines(classroom(learners=8, terms=15, count=400).history)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "log.csv", LINES)
    return tmp_path


def write(path, lines):
    path.write_text("\n".join(lines) + "\n")


def run(command, succeeds=True, **environment):
    result = CliRunner().invoke(main, command.split(), env=environment, catch_exceptions=False)
    assert (result.exit_code == 0) == succeeds, result.output
    return result.stdout if succeeds else result.stderr


def predictions(folder, arguments, **environment):
    run(f"evaluate {arguments} --predictions out.csv", **environment)
    with (folder / "out.csv").open() as file:
        return [row["recall"] for row in csv.DictReader(file)]


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_train_writes_a_model_file_and_prints_it(name):
    printed = run(f"train log.csv --model {name} -o model.json")
    model = load_model("model.json")
    assert model.model == name
    assert model != load_model(name)
    if name in ("adaptive", "quizlet"):
        shown = dict(line.split()[:2] for line in printed.splitlines()[1:])
        assert {key: float(shown[key]) for key in model.weights} == model.weights


def test_a_model_file_names_no_learner(folder):
    run("train log.csv -o model.json")
    assert "learner-" not in (folder / "model.json").read_text()
    assert len(load_model("model.json").terms["set"]) == 15


def test_a_log_in_two_overlapping_files_trains_as_one(folder):
    write(folder / "a.csv", LINES[:300])
    write(folder / "b.csv", LINES[:1] + LINES[200:])
    assert run("train b.csv a.csv -o -") == run("train log.csv -o -")


def test_portable_weights_are_the_mean_over_logs(folder):
    write(folder / "other.csv", log_lines(classroom(count=2000, base=2, seed=1).history))
    one, other, both = (
        json.loads(run(f"train {logs} --portable -o -"))
        for logs in ("log.csv", "other.csv", "log.csv other.csv")
    )
    mean = (one["weights"]["bias"] + other["weights"]["bias"]) / 2
    assert both["weights"]["bias"] == pytest.approx(mean, abs=1e-4)
    assert both["terms"] == {}


def test_evaluate_compares_every_model():
    lines = run("evaluate log.csv --out-of-box").splitlines()
    assert lines[1].split("  ")[-1] == "calibration error"
    assert [line.split()[0] for line in lines[2:]] == list(MODEL_NAMES)


def test_adaptive_beats_quizlet_where_learners_and_terms_differ(folder):
    write(folder / "log.csv", log_lines(classroom().history))
    result = json.loads(run("evaluate log.csv --model adaptive --model quizlet --json"))
    adaptive, quizlet = result["models"].values()
    assert adaptive["auroc"] > quizlet["auroc"] + 0.02
    assert adaptive["log_loss"] < quizlet["log_loss"]
    assert result["rows"] == 4000 >= result["fitted"] + result["scored"]


def test_predictions_follow_the_rows_of_an_unsorted_log(folder):
    order = np.random.default_rng(0).permutation(400)
    write(folder / "shuffled.csv", [LINES[0], *np.array(LINES[1:])[order]])
    expected = np.array(predictions(folder, "log.csv"))
    assert ((expected.astype(float) > 0) & (expected.astype(float) < 1)).all()
    assert predictions(folder, "shuffled.csv") == expected[order].tolist()


def test_rows_that_are_not_answers_keep_their_place_in_predictions(folder):
    names = {"user_id": "ana", "term_id": "perro"}
    answer = {**names, "answered_at": 1_800_000_060, "correct": True}
    rows = [{**names, "type": "view", "at": 1_800_000_000}, answer, answer]
    write(folder / "log.jsonl", map(json.dumps, rows))
    viewed, first, duplicate = predictions(folder, "log.jsonl")
    assert (viewed, duplicate) == ("", first)
    assert 0 < float(first) < 1
    assert "Only repeat answers" in run("evaluate log.jsonl --model quizlet")


def test_out_of_box_follows_the_workers_settings(folder):
    default = predictions(folder, "log.csv --out-of-box")
    assert predictions(folder, "log.csv --out-of-box", RECALLQ_LEARN="false") != default
    bkt = predictions(folder, "log.csv --out-of-box", RECALLQ_MODEL="bkt")
    assert bkt == predictions(folder, "log.csv --out-of-box --model bkt") != default


def test_the_report_has_four_plots_and_keeps_names_as_text(folder):
    (folder / "<b>$x_$.json").write_text('{"model": "quizlet"}')
    run("evaluate log.csv --model adaptive --model <b>$x_$.json --report report.html")
    page = (folder / "report.html").read_text()
    for title in ("Calibration", "Forgetting curve", "Spacing effect", "last three answers"):
        assert f"{title}</text>" in page
    assert "<b>" not in page
    assert page.count("&lt;b&gt;$x_$.json") == 2


def test_a_report_without_matplotlib_names_the_extra(monkeypatch):
    monkeypatch.setattr("recallq.cli.log_work.find_spec", lambda name: None)
    assert "recallq[plots]" in run("evaluate log.csv --report report.html", succeeds=False)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train missing.csv -o model.json", "missing.csv: No such file"),
        ("train bad.csv -o model.json", "line 3"),
        ("train empty.csv -o model.json", "no answers"),
        ("train log.csv empty.csv --portable -o model.json", "empty.csv holds no answers"),
        ("train log.csv -o log.csv", "is the log"),
        ("train log.csv -o nowhere/model.json", "folder is missing"),
        ("train log.csv -o model.json --model bkt --portable", "adaptive and quizlet"),
        ("evaluate log.csv --model luck", "neither one of"),
        ("evaluate log.csv --predictions ./log.csv", "is the log"),
        ("evaluate log.csv --model bkt --model hlr --predictions model.json", "one --model"),
        ("evaluate log.csv --report model.json", ".html"),
    ],
)
def test_a_mistake_gets_one_line_and_spoils_no_file(folder, command, message):
    write(folder / "bad.csv", [*LINES[:2], "ana,set,t1,yesterday,true,,"])
    write(folder / "empty.csv", LINES[:1])
    (folder / "model.json").write_text("kept")
    error = run(command, succeeds=False)
    assert message in error
    assert error.count("\n") == 1
    assert (folder / "model.json").read_text() == "kept"
    assert (folder / "log.csv").read_text().splitlines() == LINES
