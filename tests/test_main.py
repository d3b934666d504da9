import csv
import json
import shutil

import pytest

import lamr_jax
from lamr_jax.config import changed, load_config
from lamr_jax.experiment import forecast
from lamr_jax.experiment.jobs import plan_jobs
from lamr_jax.main import main, parse
from lamr_jax.training.library import Library
from tests.training import tiny


@pytest.fixture(autouse=True)
def leave_the_compilation_cache_alone(monkeypatch):
    monkeypatch.setattr("lamr_jax.compilation.enable_cache", lambda: None)


@pytest.fixture(scope="module")
def flags(tmp_path_factory):
    root = tmp_path_factory.mktemp("data")
    for labelled in [*tiny.domain_sets(), tiny.labelled_set("novel", 4, seed=9)]:
        tiny.write_set(labelled, root)
    return [f"--config={tiny.__file__}", f"--config.data_root={root}", "--config.eval.targets=('novel',)"]


def test_flags_reach_the_config():
    words = ["--config", "bscd", "--config.eval.shots=(5,)", "--config.model.width", "0.125", "--noconfig.eval.figures"]
    config, arguments = parse([*words, '--config.pretrain.sources=("cub/base", "dtd")', "--config.eval.targets=isic"])
    assert (config.eval.shots, config.model.width, config.eval.figures) == ((5,), 0.125, False)
    assert (config.pretrain.sources, config.eval.targets) == (("cub/base", "dtd"), ("isic",))
    assert (str(arguments.workdir), config.models_dir) == ("runs/bscd", "runs/models")
    assert parse(["--config=bscd"])[0].eval.shots == (5, 20, 50)


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--config=bcsd", "Unknown config 'bcsd'. Choose from: bscd"),
        ("--workdri=x", "Unknown flag '--workdri'"),
        ("--config.eval.shot=(5,)", "Unknown setting 'eval.shot'. Choose from: eval.targets, eval.way, eval.shots"),
        ("--config.evl.way=5", "Unknown setting 'evl.way'"),
        ("--config.pretrain.steps=many", "pretrain.steps"),
        ("--config.eval.shots=('a',)", "takes a tuple such as '(1, 5)'"),
        ("--config.eval.shots=(5,", "eval.shots"),
        ("stray", "Unexpected argument 'stray'"),
        ("--process_id=1", "go together"),
        ("--config.eval.methods=('lamer',)", "Unknown method 'lamer'"),
        ("--config.select=('urll',)", "Unknown variant 'urll'"),
        ("--config.pretrain.objective=x", "Unknown objective 'x'"),
        ("--config.model.backbone=resnet13", "Unknown backbone 'resnet13'"),
        ("--config.model.width=0", "model.width must be"),
        ("--config.pretrain.splits=5", "9 source classes are too few for 5 splits"),
        ("--config.pretrain.sources=()", "Name one or more"),
        ("--config.eval.shots=(20,)", "novel"),
    ],
)
def test_bad_input_gets_one_line_before_any_work(flags, tmp_path, capsys, flag, message):
    assert main([*flags, f"--workdir={tmp_path / 'run'}", flag]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line and not (tmp_path / "run").exists()


def test_every_missing_set_is_listed_at_once(tmp_path, capsys):
    assert main(["--config=bscd", f"--config.data_root={tmp_path}", f"--workdir={tmp_path / 'run'}"]) == 2
    error = capsys.readouterr().err
    assert "9 image set(s) missing" in error and "caltech256" in error and "chestx" in error


def test_a_run_learns_is_reused_and_guards_its_folder(flags, tmp_path, capsys):
    run, root = tmp_path / "run", tmp_path / "data"
    shutil.copytree(flags[1].partition("=")[2], root)
    command = [*flags, f"--config.data_root={root}", f"--workdir={run}", "--config.pretrain.steps=100"]
    assert main(command) == 0
    assert lamr_jax.load(run).architecture.heads.names == (*tiny.DOMAINS, "joint")
    assert json.loads((run / "config.json").read_text())["pretrain"]["steps"] == 100
    curves = (run / json.loads((run / "models.json").read_text())["tiny"] / "curves.csv").read_text()
    losses = [float(row["value"]) for row in csv.DictReader(curves.splitlines()) if row["name"] == "loss"]
    assert sum(losses[-10:]) < 0.5 * sum(losses[:10])
    capsys.readouterr()

    assert (
        main([*command, f"--workdir={tmp_path / 'other'}", f"--config.models_dir={run / 'models'}", "--train_only"])
        == 0
    )
    assert "Training" not in capsys.readouterr().err
    assert main([*command, "--config.pretrain.steps=5"]) == 2
    assert "pretrain.steps was 100 and is 5" in capsys.readouterr().err
    next((root / "pacs/sketch/c00").iterdir()).unlink()
    assert main(command) == 2
    assert "images.pacs/sketch" in capsys.readouterr().err

    shutil.rmtree(root / "pacs")
    assert main([*command, f"--config.checkpoint={run}", f"--workdir={tmp_path / 'given'}"]) == 0
    trained, given = (
        next(csv.DictReader((f / "results.csv").read_text().splitlines())) for f in (run, tmp_path / "given")
    )
    assert trained["accuracy"] == given["accuracy"]


@pytest.mark.parametrize(
    ("name", "folder"),
    [("quickstart", "multi-source-on-digits-base-b9767a25a1be"), ("xeml", "episodic-on-3-sources-ba997e9ba15b")],
)
def test_models_keep_the_folder_names_of_the_first_release_and_so_are_reused(name, folder, tmp_path):
    (job,) = plan_jobs(load_config(name))
    sets = dict.fromkeys(job.recipe.sources, tiny.labelled_set("any"))
    assert Library(tmp_path, sets, tmp_path, 0, 0).folder(job.recipe).name == folder


def test_a_folder_of_the_users_is_left_alone(flags, tmp_path, capsys):
    (tmp_path / "config.json").write_text("mine")
    assert main([*flags, f"--workdir={tmp_path}"]) == 2
    assert "no experiment wrote it" in capsys.readouterr().err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_a_long_run_on_a_cpu_says_how_long_and_what_to_run_instead(monkeypatch):
    monkeypatch.setattr(forecast, "_flops_per_second", lambda: 2e11)
    config = load_config("bscd")
    (job,) = plan_jobs(config)
    advice = forecast.advice(config, [job.recipe], dict.fromkeys(job.recipe.sources, range(20_000)), [job], None)
    assert "training about 3" in advice and "days and evaluation about" in advice and "--config=quickstart" in advice
    config = load_config("quickstart")
    (job,) = plan_jobs(config)
    assert not forecast.advice(config, [job.recipe], {"digits/base": range(900)}, [job], None)


def test_the_forecast_counts_only_the_images_that_a_config_keeps(monkeypatch):
    monkeypatch.setattr(forecast, "_flops_per_second", lambda: 2e11)
    config = changed(load_config("bscd"), {"eval.methods": ("auto",), "eval.targets": ("isic",) * 10})
    jobs = plan_jobs(config)
    assert forecast.advice(config, [], {}, jobs, None)
    assert not forecast.advice(changed(config, {"eval.most_classes": 5, "eval.most_images": 20}), [], {}, jobs, None)
