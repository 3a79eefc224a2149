#include "trainer/report/page.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <cmath>

#include "trainer/report/chart.h"
#include "trainer/report/curves.h"
#include "trainer/report/style.h"

namespace shoal::reporting {
namespace {

std::string capitalized(std::string word) {
  if (!word.empty()) word[0] = absl::ascii_toupper(word[0]);
  return word;
}

double seconds_of(const std::map<std::string, double>& seconds, const std::string& name) {
  const auto found = seconds.find(name);
  return found == seconds.end() ? 0 : found->second;
}

double duration_of(const Diary& diary) {
  double whole = 0;
  for (const auto& [phase, seconds] : diary.seconds) whole += seconds;
  return whole;
}

std::string run_name(const Diary& diary) {
  const Path folder = (Path(diary.run_folder) / "").lexically_normal().parent_path();
  return folder.filename();
}

std::string breaks_text(const Diary& diary) {
  const std::string resumes = count_text(diary.resumes, "resume");
  const std::string restarts = count_text(diary.restarts, "restart");
  if (diary.resumes == 0) return diary.restarts == 0 ? "with no restarts" : "with " + restarts;
  return diary.restarts == 0 ? "with " + resumes : fmt::format("with {} and {}", resumes, restarts);
}

// The whole loss comes first.
std::vector<std::pair<std::string, double>> in_order(const Evaluation& evaluation) {
  std::vector<std::pair<std::string, double>> metrics(evaluation.metrics.begin(),
                                                      evaluation.metrics.end());
  std::ranges::stable_partition(metrics, [](const auto& it) { return it.first == "loss"; });
  return metrics;
}

Html heading(const Diary& diary) {
  Html html = markup(
      "<header><p class=\"remark\">Shoal training report</p>\n"
      "<h1>{0} <span class=\"badge {1}\">{2}</span></h1>\n<p class=\"remark\">{3} "
      "{4}</p></header>\n",
      run_name(diary), diary.outcome, capitalized(diary.outcome),
      diary.outcome == "running" ? "Reload for more. As of" : "Ended", time_text(diary.updated));
  const bool ended_early = diary.outcome == "finished" && !diary.early_stopping.empty() &&
                           diary.step < diary.total_steps;
  const std::string cause = ended_early ? "Early stopping ended the job." : diary.cause;
  if (cause.empty()) return html;
  html += markup("<p class=\"card cause {}\">{}</p>\n", diary.outcome, cause);
  return html;
}

Html tiles(const History& history) {
  Html html;
  const auto add = [&](std::string_view name, std::string_view value, std::string_view note) {
    html += markup("<li class=\"card\"><span>{}</span><b>{}</b><small>{}</small></li>\n", name,
                   value, note);
  };
  const std::span<const Stretch> stretches = history.steps.stretches;
  const Stretch total = total_of(stretches);
  if (const auto& last = history.final_evaluation) {
    const std::string note =
        fmt::format("{} step {}", last->is_best ? "the kept model, of" : "evaluated at",
                    count_text(last->step));
    for (const auto& [name, value] : in_order(*last)) {
      // The table has the rest of each output's.
      if (name.ends_with("/loss")) continue;
      const std::string output = name.substr(0, name.rfind('/') + 1);
      const bool has_auc = last->metrics.contains(output + "auc");
      if (name.ends_with("/accuracy") && has_auc) continue;
      add(metric_title(name), metric_text(value), note);
    }
  } else if (!stretches.empty()) {
    const auto tail = std::ranges::find_if(
        stretches, [&](const Stretch& it) { return it.step > total.step - total.step / 10 - 1; });
    add("Training loss", metric_text(total_of({tail, stretches.end()}).loss), "last 10% of steps");
  }
  const Diary& diary = history.diary;
  add("Steps", count_text(total.step),
      diary.total_steps > total.step ? "of " + count_text(diary.total_steps)
                                     : count_text(total.samples, "sample"));
  add("Duration", seconds_text(duration_of(diary)), breaks_text(diary));
  if (total.seconds > 0) {
    add("Throughput", compact_text(static_cast<double>(total.rows) / total.seconds),
        "samples a second");
  }
  return markup("<ul class=\"tiles\">\n{}</ul>\n", html);
}

Html evaluation_part(const History& history) {
  if (!history.final_evaluation) {
    return remark(history.diary.eval_data.empty()
                      ? "The job has no rows to evaluate on. Set data.eval or data.holdout."
                      : "No evaluation has been made.");
  }
  const Evaluation& evaluation = *history.final_evaluation;
  const bool is_finished = history.diary.outcome == "finished";
  const char* which =
      evaluation.is_best
          ? (is_finished ? "The final model, which early stopping chose," : "The best model so far")
          : (is_finished ? "The final model" : "The latest model evaluated");
  Html html =
      remark(fmt::format("{} is that of step {}. It was scored on {}.", which,
                         count_text(evaluation.step), count_text(evaluation.samples, "row")));
  std::vector<std::vector<std::string>> rows;
  for (const auto& [name, value] : in_order(evaluation)) {
    const Evaluation* best = best_evaluation(history, name);
    rows.push_back({metric_title(name), metric_text(value),
                    best == nullptr ? "" : metric_text(best->metrics.at(name)),
                    best == nullptr ? "" : count_text(best->step)});
  }
  html += number_table({"Metric", "This model", "Best seen", "At step"}, rows);
  html += score_curves(evaluation);
  return html;
}

Html job_time(const History& history) {
  const auto& seconds = history.diary.seconds;
  const double training = seconds_of(seconds, "train");
  const double steps = total_of(history.steps.stretches).seconds;
  const double evaluations = history.evaluation_seconds;
  // Steps from before the folder had a history are not among the job's seconds.
  const double rest = std::max(training - steps - evaluations, 0.0);
  std::vector<Bar> parts{{"prepare", "model and data", seconds_of(seconds, "prepare")},
                         {"steps", "", steps},
                         {"evaluate", "", evaluations},
                         {"export", "the model", seconds_of(seconds, "export")},
                         {"other", "start, stop, recovery", rest}};
  std::erase_if(parts, [](const Bar& it) { return !(it.seconds > 0); });
  double whole = 0;
  for (const Bar& part : parts) whole += part.seconds;
  return bars("The job", seconds_text(whole), parts, whole);
}

Html step_time(const History& history) {
  constexpr size_t kMostOps = 7;
  StepTimes times;
  for (const Survey& survey : history.steps.surveys) times.add(survey.times);
  if (times.steps < 1) return {};
  const auto steps = static_cast<double>(times.steps);
  std::vector<Bar> phases{{"input", "waiting for data"},
                          {"pull", "fetching parameters"},
                          {"compute", "both passes"},
                          {"push", "sending gradients"},
                          {"waiting", "for the others"}};
  double whole = 0;
  for (Bar& phase : phases) {
    phase.seconds = seconds_of(times.phases, phase.name) / steps;
    whole += phase.seconds;
  }
  std::vector<Bar> ops;
  for (const auto& [kind, seconds] : times.ops) {
    if (seconds > 0) ops.push_back({kind, "", seconds / steps});
  }
  std::ranges::sort(ops, std::greater(), &Bar::seconds);
  ops.resize(std::min(ops.size(), kMostOps));
  Html html = bars("A step", seconds_text(whole) + " on worker 0", phases, whole);
  html += bars("Its costliest ops", "as shares of compute", ops,
               seconds_of(times.phases, "compute") / steps);
  return html;
}

Html happenings(const Diary& diary) {
  Html html = remark(fmt::format("The job ran {}.", breaks_text(diary)));
  if (diary.forgotten_happenings > 0) {
    html += remark(
        fmt::format("Left out: the first {}.", count_text(diary.forgotten_happenings, "event")));
  }
  Html rows;
  for (const Happening& it : diary.happenings) {
    rows += markup(
        "<li><time>{0}</time><span>step {1}</span><span><span class=\"badge {2}\">{2}</span></span>"
        "<p>{3}</p></li>\n",
        time_text(it.time), count_text(it.step), it.kind, it.text);
  }
  html += markup("<ol class=\"card events\">\n{}</ol>\n", rows);
  return html;
}

Html job_facts(const History& history) {
  const Diary& diary = history.diary;
  const Subject& subject = history.steps.subject;
  Html html;
  const auto add = [&](std::string_view name, std::string_view text, std::string_view note = {}) {
    if (text.empty()) return;
    html += markup("<dt>{}</dt><dd><span>{}</span> {}</dd>\n", name, text,
                   note.empty() ? Html{} : markup("<small>{}</small>", note));
  };
  const bool is_known = subject.train_rows > 0;
  const auto if_known = [&](const std::string& text) { return is_known ? text : ""; };
  add("Job file", diary.job_file);
  add("Model", diary.model,
      if_known(count_text(subject.dense_values, "dense parameter") +
               (subject.tables.empty()
                    ? ""
                    : " and " + count_text(std::ssize(subject.tables), "table"))));
  add("Training data", diary.train_data,
      if_known(count_text(subject.train_rows, "row") +
               (subject.follows ? " at first, and followed as it grows" : "")));
  add("Evaluation data", diary.eval_data, if_known(count_text(subject.eval_rows, "row")));
  if (subject.bad_rows > 0) add("Bad rows", count_text(subject.bad_rows) + " left out");
  add("Optimizer", diary.optimizer);
  add("Early stopping", diary.early_stopping);
  add("Batch", count_text(diary.batch_size, "row"));
  add("Cluster", diary.cluster);
  add("Run folder", diary.run_folder);
  add("Began", time_text(diary.began));
  return markup("<dl class=\"card\">\n{}</dl>\n", html);
}

}  // namespace

std::string report_page(const History& history) {
  Html times = job_time(history);
  times += step_time(history);
  Html body = heading(history.diary);
  body += tiles(history);
  body += section("job", "Job", job_facts(history));
  body += section("curves", "Loss and metrics", learning_curves(history));
  body += section("evaluation", "Evaluation", evaluation_part(history));
  body += section("throughput", "Throughput", throughput_curve(history));
  body += section("time", "Where the time went", markup("<div class=\"grid\">\n{}</div>\n", times));
  body += section("tables", "Table growth", table_curves(history));
  body += section("restarts", "Restarts and events", happenings(history.diary));
  return markup(R"(<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{} · Shoal report</title>
<style>{}</style>
</head>
<body>
{}</body>
</html>
)",
                run_name(history.diary), Html{std::string(kStyle)}, body)
      .source;
}

}  // namespace shoal::reporting
