// How a dataset and its episodes are put into words.
import { counted, element } from "../dom.js";

export const seconds = (rows, fps, digits = 1) => `${(rows / fps).toFixed(digits)} s`;

function toned(text, tone, className = "") {
  const made = element("span", className, text);
  made.dataset.tone = tone;
  return made;
}

export function tagsOf({ problems, outcome, taken_over: takenOver }) {
  const tags = [
    outcome && [outcome, outcome === "success" ? "good" : "bad"],
    problems && (problems.length ? ["doubtful", "warn"] : ["good", ""]),
    takenOver && ["taken over", ""],
  ];
  return tags.filter(Boolean).flatMap(([text, tone]) => [toned(text, tone, "tag"), " "]);
}

export function factsOf({ task, problems, policy, notes = [] }) {
  const doubtful = problems?.length && toned(`Doubtful: ${problems.join("; ")}. `, "warn");
  return [
    notes.length && toned(`${notes.join(" ")}\n`, "bad"),
    doubtful,
    task ? `Task: ${task}\n` : "",
    problems && !doubtful && "The recording is good. ",
    policy && `A trial of ${policy}.`,
  ].filter(Boolean);
}

export function aboutOf({ complete, episodes, fps, format, refusals, notes }) {
  if (!complete) return "Reading the rest of the list…";
  const total = episodes.reduce((sum, each) => sum + each.rows, 0) / fps;
  const length = total < 120 ? `${Math.round(total)} s` : `${Math.round(total / 60)} min`;
  const count = (outcome) => episodes.filter((each) => each.outcome === outcome).length;
  const helped = episodes.filter((each) => each.outcome === "success" && each.taken_over).length;
  const failed = `${count("failure") + helped}${helped ? `, with ${helped} that needed a take-over` : ""}`;
  return [
    `${counted(episodes.length, "episode")}, ${length} at ${fps} Hz, format ${format}.`,
    `Succeeded: ${count("success") - helped}. Failed: ${failed}. Unmarked: ${count(null)}.`,
    refusals.label ? `Read-only. ${refusals.label}` : refusals.trim,
    ...notes,
  ].filter(Boolean).join("\n");
}
