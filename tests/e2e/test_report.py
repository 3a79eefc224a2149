"""report.html, and the event files as TensorBoard reads them."""

import json
import re
import shutil
import signal
from html.parser import HTMLParser
from xml.etree.ElementTree import TreeBuilder

import numpy as np
import pytest
from endless import EndlessJob, kill_and_wait
from harness import (
    assert_error,
    changed,
    checkpoint_steps,
    finish,
    lines_starting,
    metrics,
    scores,
    steps_saved_so_far,
    wait_until,
    write_csv,
)
from jobs import click_columns, click_job, line_data, line_job, write_line_csv
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator


class Page(HTMLParser):
    """A run's report. Reading it checks that it is well formed and needs nothing else."""

    def __init__(self, run):
        super().__init__()
        self.tree, self.open = TreeBuilder(), []
        self.source = (run / "report.html").read_text(encoding="utf-8")
        self.feed(self.source)
        assert self.open == []
        self.root = self.tree.close()
        assert not re.search(r"url\(|@import|\b(nan|inf)\b", self.source)

    def handle_starttag(self, tag, attributes):
        assert tag not in ("script", "link", "img", "iframe")
        assert not {"src", "href"} & dict(attributes).keys()
        self.tree.start(tag, dict(attributes))
        self.open.append(tag)
        if tag == "meta":
            self.handle_endtag(tag)

    def handle_endtag(self, tag):
        assert self.open.pop() == tag
        self.tree.end(tag)

    def handle_data(self, data):
        if self.open:
            self.tree.data(data)

    def text(self, section):
        return " ".join(self.root.find(f".//*[@id='{section}']").itertext())

    def outcome(self):
        return self.root.find(".//h1/span").text

    def tiles(self):
        return {tile[0].text: tile[1].text for tile in self.root.find(".//ul[@class='tiles']")}

    def rows(self, section):
        rows = self.root.findall(f".//*[@id='{section}']//tbody/tr")
        return {row[0].text: [cell.text for cell in row[1:]] for row in rows}

    def events(self, kind):
        """The step and the text of each."""
        return [
            (number(event[1].text.removeprefix("step ")), event[3].text)
            for event in self.root.find(".//ol")
            if event[2][0].text == kind
        ]

    def charts(self):
        return {svg.get("aria-label"): svg for svg in self.root.findall(".//svg[@role='img']")}

    def curve(self, title, look):
        """The x and y values, as one would read them off the chart's axes."""
        chart = self.charts()[title]
        path = chart.find(f".//path[@class='{look}']").get("d")
        places = np.array(re.findall(r"[ML](\S+) ([^ML]+)", path), float).T

        def values(axis, percents):
            ticks = [t for t in chart.findall(f"text[@class='{axis}']") if t.text[-1] in UNITS]
            ticks = [(float(t.get(axis)[:-1]), number(t.text)) for t in ticks]
            return np.polyval(np.polyfit(*np.array(ticks).T, 1), percents)

        return values("x", places[0]), values("y", places[1])


UNITS = {"k": 1e3, "M": 1e6} | dict.fromkeys("0123456789", 1)
EACH_STEP, EVALUATIONS = "faint c0", "line c1"


def number(text):
    return float(text.replace(",", "").rstrip("kM")) * UNITS[text[-1]]


def column(run, split, key):
    return [line[key] for line in metrics(run, split)]


def expected_scalars(run):
    scalars = {}
    for split in ("train", "eval"):
        for line in metrics(run, split):
            for key in line.keys() - {"step", "split"}:
                scalars.setdefault(f"{split}/{key}", []).append(
                    (line["step"], float(np.float32(line[key])))
                )
    return scalars


def scalars_in(board):
    board.Reload()
    return {
        tag: [(event.step, event.tensor_proto.float_val[0]) for event in board.Tensors(tag)]
        for tag in board.Tags()["tensors"]
    }


def open_board(run):
    return EventAccumulator(str(run / "tensorboard"), size_guidance={"tensors": 0})


def assert_events_match_metrics(run):
    """Also for a reader that knows nothing of restarts."""
    assert scalars_in(open_board(run)) == expected_scalars(run)
    files = sorted((run / "tensorboard").iterdir())
    events = [event for file in files for event in LegacyEventFileLoader(str(file)).Load()]
    assert [event.step for event in events if event.HasField("summary")] == [
        json.loads(line)["step"] for line in (run / "metrics.jsonl").read_text().splitlines()
    ]


def evaluated_job(shoal, **tables):
    data = {"eval": write_csv(shoal.folder / "eval.csv", **click_columns(300, seed=1))}
    job = click_job(shoal.folder, data=data, train={"eval_every": 10}, output={"log_every": 1})
    return changed(job, **tables)


def assert_curves_match_metrics(run):
    page = Page(run)
    for title, look, split, key in [
        ("Loss", EACH_STEP, "train", "loss"),
        ("Loss", EVALUATIONS, "eval", "loss"),
        ("AUC", EVALUATIONS, "eval", "auc"),
    ]:
        steps, values = page.curve(title, look)
        np.testing.assert_allclose(steps, column(run, split, "step"), atol=0.01)
        np.testing.assert_allclose(values, column(run, split, key), atol=1e-3)
    return page


@pytest.mark.parametrize(("sync", "ranks"), [("ps", None), ("allreduce", 4)])
def test_a_finished_job(shoal, sync, ranks):
    run = shoal.train(evaluated_job(shoal, train={"sync": sync}), ranks=ranks)
    page = assert_curves_match_metrics(run)
    assert_events_match_metrics(run)
    assert page.outcome() == "Finished"
    assert page.tiles()["Steps"] == "40"
    areas = column(run, "eval", "auc")
    assert page.tiles()["AUC"] == f"{areas[-1]:.4f}"
    best = [f"{max(areas):.4f}", str(10 + 10 * np.argmax(areas))]
    assert page.rows("evaluation")["AUC"] == [f"{areas[-1]:.4f}", *best]
    for fact in ("hashed.onnx", "470 rows", "300 rows", "2 workers", "2 servers", "adam"):
        assert fact in page.text("job")
    for part in ("prepare", "evaluate", "compute", "waiting", "costliest ops"):
        assert part in page.text("time")
    assert page.curve("Samples a second", EACH_STEP)[1].min() >= 0


def test_a_table_has_a_row_for_each_id_seen(shoal):
    columns = click_columns(470, users=400)
    run = shoal.train(click_job(shoal.folder, columns, data={"shuffle": False}))
    page = Page(run)
    steps, rows = page.curve("Rows", "line c0")
    ends = [32 * round(step) for step in steps]
    seen = [len(set(columns["user"][:end])) + len(set(columns["city"][:end])) for end in ends]
    np.testing.assert_allclose(rows, seen, atol=0.1)
    assert [number(cells[0]) for cells in page.rows("tables").values()] == [seen[-1]] * 2
    # It has fewer steps than log_every, and nothing to evaluate on.
    assert column(run, "train", "step") == [40]
    assert len(page.curve("Loss", EACH_STEP)[0]) == 40
    assert "data.holdout" in page.text("evaluation")


def test_resuming_continues_the_curves(shoal):
    job = evaluated_job(shoal, output={"checkpoint_every": 10})
    run = shoal.train(changed(job, train={"steps": 25}))
    watching = open_board(run)
    watching.Reload()
    shutil.rmtree(run / "checkpoints/step-25")
    shoal.train(job, "--resume")
    assert column(run, "eval", "step") == [10, 20, 30, 40]
    page = assert_curves_match_metrics(run)
    assert [step for step, _ in page.events("resume")] == [20]
    assert_events_match_metrics(run)
    assert scalars_in(watching) == expected_scalars(run)


def test_a_rollback_is_listed_and_doubles_no_point(shoal):
    endless = EndlessJob(shoal, checkpoint_every=150, keep_checkpoints=2, log_every=1)
    run = endless.run
    endless.wait_until(lambda: steps_saved_so_far(run), "a checkpoint")
    endless.wait_for_steps()
    pid = endless.pid("server", 1)
    kill_and_wait(endless, "server", 1)
    endless.wait_until(lambda: Page(run).events("restart"), "the report to be refreshed")
    assert Page(run).outcome() == "Running"
    assert endless.stop().returncode == 143

    page = Page(run)
    assert page.outcome() == "Stopped"
    assert number(page.tiles()["Steps"]) == checkpoint_steps(run)[-1]
    ((_, text),) = page.events("restart")
    assert re.match(rf"server 1 \(pid {pid} .*SIGKILL", text)
    assert "going back to the checkpoint" in page.events("warning")[0][1]
    steps = page.curve("Loss", EACH_STEP)[0]
    assert len(steps) <= 256
    assert np.all(np.diff(steps) >= 0)
    assert_events_match_metrics(run)


def test_early_stopping_shows_the_best_model_with_its_own_curves(shoal):
    job = evaluated_job(shoal, train={"steps": 2000, "early_stopping": {"patience": 2}})
    run = shoal.train(job)
    page, best = Page(run), min(metrics(run, "eval"), key=lambda line: line["loss"])
    assert best["step"] < metrics(run, "eval")[-1]["step"]
    assert f"step {best['step']}." in page.text("evaluation")
    assert f"best, step {best['step']}" in page.text("curves")
    assert page.tiles()["AUC"] == f"{best['auc']:.4f}"

    logits = scores(shoal.predict(run, "eval.csv"), "logit")
    labels = click_columns(300, seed=1)["clicked"]
    ranked = labels[np.argsort(-logits)]
    roc = np.cumsum(1 - ranked) / sum(1 - ranked) + 1j * np.cumsum(ranked) / sum(ranked)
    for x, y in np.transpose(page.curve("ROC", EVALUATIONS))[2:]:
        assert abs(roc - complex(x, y)).min() < 1e-3
    predicted, observed = page.curve("Calibration", EVALUATIONS)
    assert predicted.mean() == pytest.approx(np.mean(1 / (1 + np.exp(-logits))), abs=0.01)
    assert observed.mean() == pytest.approx(labels.mean(), abs=0.01)


def test_each_loss_has_its_own_charts(shoal):
    losses = [{"name": "<click>"}, {"name": "price", "loss": "mse", "label": "price", "weight": 0}]
    run = shoal.train(evaluated_job(shoal, train={"losses": losses}))
    page = Page(run)
    assert {title for title in page.charts() if ":" in title} == {
        *(f"<click>: {name}" for name in ("Loss", "AUC", "Accuracy", "ROC", "Calibration")),
        *("price: Loss", "price: RMSE"),
    }
    errors = page.curve("price: RMSE", EVALUATIONS)[1]
    np.testing.assert_allclose(errors, column(run, "eval", "price/rmse"), atol=1e-3)
    assert_events_match_metrics(run)


def overflowing_job(shoal, bad_rows, **tables):
    x, target = line_data(64)
    x[bad_rows] = 1e30
    return line_job(write_line_csv(shoal.folder / "line.csv", x, target), **tables)


def test_a_failed_job_says_why(shoal):
    result = shoal.attempt_training(overflowing_job(shoal, 10))
    message = assert_error(result, "not finite", code=1).removeprefix("error: ").strip()
    page = Page(shoal.folder / "run")
    assert page.outcome() == "Failed"
    assert [text for _, text in page.events("failed")] == [message]
    assert page.charts()["Loss"].find("circle") is not None  # For its only step.
    assert page.rows("tables") == {}


def test_skipped_steps_leave_gaps(shoal):
    skip = {"on_non_finite": "skip"}
    page = Page(shoal.train(overflowing_job(shoal, 20, train=skip)))
    assert page.curve("Loss", EACH_STEP)[0].round().tolist() == [1, 2, 4, 5, 6, 7, 8]
    page = Page(shoal.train(overflowing_job(shoal, slice(None), train=skip), run="none"))
    assert "No step with a finite loss" in page.text("curves")


def test_bad_rows_are_counted(shoal):
    data = write_line_csv(shoal.folder / "line.csv", *line_data(16))
    data.write_text(data.read_text() + "1,x,3\n" * 2)
    page = Page(shoal.train(line_job(data, data={"max_bad_rows": 5})))
    assert re.search(r"Bad rows\s+2 left out", page.text("job"))


def test_names_stay_text(shoal):
    name = "<script>&amp;\"'{}<!--é"
    job = line_job(write_line_csv(shoal.folder / f"{name}.csv", *line_data(16)))
    page = Page(shoal.train(job, run=name))
    assert page.root.find(".//h1").text.strip() == name
    assert f"{name}.csv" in page.text("job")


def test_a_long_run_without_a_history_gets_a_small_report(shoal):
    job = line_job(write_line_csv(shoal.folder / "line.csv", *line_data(8)))
    job = changed(job, train={"epochs": None, "steps": 1200}, data={"eval": "line.csv"})
    job = changed(job, train={"eval_every": 2}, output={"log_every": 1})
    run = shoal.train(job)
    assert len((run / "history/steps.jsonl").read_text().splitlines()) < 700
    assert len(Page(run).source) < 60_000
    shutil.rmtree(run / "history")
    page = Page(shoal.train(changed(job, train={"steps": 1210}), "--resume"))
    assert len(page.source) < 60_000
    assert page.curve("Samples a second", EACH_STEP)[0][0] < 20
    assert page.tiles()["Steps"] == "1,210"


def test_files_that_cannot_be_written_cost_only_warnings(shoal, click_run):
    run = shoal.folder / "run"
    (run / "report.html").mkdir(parents=True)
    (run / "history").touch()
    (run / "tensorboard").touch()
    result = shoal.attempt_training(click_job(shoal.folder))
    assert result.returncode == 0, result.stderr
    assert len(lines_starting("warning:", result)) == 3
    assert (run / "model.onnx").read_bytes() == (click_run / "model.onnx").read_bytes()


def test_a_following_job_is_shown_while_it_waits_and_after_it_was_killed(shoal):
    (shoal.folder / "days").mkdir()
    write_line_csv(shoal.folder / "days/1.csv", *line_data(40))
    job = line_job("days", data={"follow": True})
    process, run = shoal.start_training(job), shoal.folder / "run"
    wait_until(
        lambda: (run / "report.html").exists() and Page(run).tiles()["Steps"] == "5", "the report"
    )
    process.send_signal(signal.SIGKILL)
    finish(process)
    page = Page(shoal.train(changed(job, train={"epochs": None, "steps": 5}), "--resume"))
    assert [step for step, _ in page.events("lost")] == [5]
    assert page.curve("Loss", EACH_STEP)[0].round().tolist() == [1, 2, 3, 4, 5]
