import csv
import shutil
import subprocess

import pytest
from matplotlib.figure import Figure
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugins.hparams import metadata

from stillray.experiments.console import print_table
from stillray.experiments.reporting.charts import lay_out_charts
from stillray.experiments.reporting.figures import draw
from stillray.experiments.results import Results


def read_csv(path):
    with path.open(encoding="utf-8", newline="") as stream:
        return list(csv.DictReader(stream))


def test_text_in_the_csvs_is_no_formula_and_numbers_stay_numbers(odd_run, odd_names):
    means, seeds = read_csv(odd_run / "metrics.csv"), read_csv(odd_run / "seeds.csv")
    leading = "scene denoiser bin metric value low high pixels floor near_floor at '@key"
    assert " ".join(means[0]) == leading
    assert " ".join(seeds[0]) == "scene denoiser bin metric repeat value '@key"
    for rows in (means, seeds):
        assert {row["denoiser"] for row in rows} == {*odd_names, "'=1+1"} - {"=1+1"}
        assert {row["'@key"] for row in rows} == {"-1.5"}
    assert [(row["repeat"], row["value"]) for row in seeds[2:4]] == [("0", "-0.5"), ("1", "0.5")]
    interval = [float(means[1][key]) for key in ("value", "low", "high")]
    assert interval == pytest.approx([0, -12.706 / 2, 12.706 / 2], rel=1e-4)


def test_results_with_nothing_in_them_are_saved(tmp_path):
    Results(study="empty").save(tmp_path)
    assert read_csv(tmp_path / "metrics.csv") == Results.load(tmp_path).rows == []


def test_a_narrow_terminal_breaks_no_number(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "40")
    numbers = [f"{index}.234567" for index in range(9)]
    print_table(["name", *"abcdefghi"], [["[bold]x", *numbers]])
    printed = capsys.readouterr().out
    assert {"[bold]x", *numbers} < set(printed.split())
    assert max(map(len, printed.splitlines())) <= 40


def test_the_pdf_embeds_truetype(odd_run):
    assert {file.name for file in (odd_run / "figures").iterdir()} == {"a_b.pdf", "a_b.png"}
    pdf = (odd_run / "figures/a_b.pdf").read_bytes()
    assert b"/FontFile2" in pdf
    assert b"/Type3" not in pdf


@pytest.mark.filterwarnings("ignore:some letters")
def test_names_are_text_in_a_figure(odd_run, odd_names, monkeypatch):
    legends, save = [], Figure.savefig

    def spy(figure, *arguments, **options):
        legends.extend(one.get_text() for legend in figure.legends for one in legend.get_texts())
        save(figure, *arguments, **options)

    monkeypatch.setattr(Figure, "savefig", spy)
    (drawing,) = draw(lay_out_charts(Results.load(odd_run)))
    assert set(odd_names[1:]) < set(legends)
    assert rb">$\y$ &lt;b&gt;</text>" in drawing.panels[0]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not on PATH")
def test_latex_sets_the_table(odd_run, tmp_path):
    shutil.copy(odd_run / "tables/a_b.tex", tmp_path)
    paper = r"\documentclass{article}\usepackage{booktabs}\begin{document}\input{a_b}\end{document}"
    (tmp_path / "paper.tex").write_text(paper)
    command = ["pdflatex", "-interaction=nonstopmode", "-no-shell-escape", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout


def test_latex_escapes_names_and_marks_cells(odd_run):
    table = (odd_run / "tables/a_b.tex").read_text("utf-8")
    assert r"\$\textbackslash{}x\$ & 2.00$^\dagger${\scriptsize\,$\pm$\,6.35}" in table
    assert r"a\_b\% \& \#\{\textasciitilde{}\textasciicircum{} &" in table
    assert r"\textbf{0.00}" in table


def test_tensorboard_has_a_session_a_denoiser_with_curves_and_pictures(odd_run, odd_names):
    shared = EventAccumulator(str(odd_run / "tensorboard")).Reload()
    assert {"figures/../a b", "again/" + odd_names[1]} < set(shared.Tags()["images"])
    experiment = shared.PluginTagToContent("hparams")[metadata.EXPERIMENT_TAG]
    columns = metadata.parse_experiment_plugin_data(experiment)
    assert [one.name for one in columns.hparam_infos] == ["scene", "denoiser", "@key"]
    assert [one.name.tag for one in columns.metric_infos] == ["m$/all"]
    found = {}
    for folder in filter(lambda one: one.is_dir(), (odd_run / "tensorboard").iterdir()):
        events = EventAccumulator(str(folder)).Reload()
        start = events.PluginTagToContent("hparams")[metadata.SESSION_START_INFO_TAG]
        settings = metadata.parse_session_start_info_plugin_data(start).hparams
        assert settings["@key"].number_value == -1.5
        scalars = events.Scalars("m$/all") + events.Scalars("m$/by distance ×10")
        found[settings["denoiser"].string_value] = [(one.step, one.value) for one in scalars]
    assert found == {name: [(0, i), (-5, i + 1), (5, i)] for i, name in enumerate(odd_names)}
