// The recording that is under way, its tally, and what the last one saved.
import { connect, latest, refusalOf, refuseIfJustChanged } from "./commands.js";
import { byId, counted, nameOf, write } from "./dom.js";
import { say } from "./notices.js";

const TONES = { recording: "bad", paused: "warn", resetting: "good" };
let episode;
let begunAt = -Infinity;

// A timer may begin the next episode under the finger, or while the command is on its way.
function sendForEpisode(send, name, query = {}) {
  refuseIfJustChanged(begunAt, "The next episode had just begun");
  return send(name, {}, { episode, ...query });
}

// The daemon's `next` ends an episode or a reset. Here each has its own button, which can never do the other.
function connectNext(button, phases, otherwise) {
  const phase = () => latest().recording?.phase;
  connect(
    button,
    () => refusalOf("next") ?? (!phases.includes(phase()) && otherwise),
    (send) => sendForEpisode(send, "next", { phase: phase() }),
  );
}

// The daemon's `end` leaves a policy driving, with no time limit.
async function end(send) {
  const inTrials = latest().driver === "policy";
  await send("end");
  if (inTrials) await send("hold");
}

export function connectRecording() {
  connect(byId("end"), () => refusalOf("end"), end);
  connectNext(byId("next"), ["recording", "paused"], "No episode is being recorded now.");
  connectNext(byId("skip"), ["resetting"], "There is no reset to skip now.");
  for (const name of ["success", "failure", "redo"]) connect(byId(name), () => refusalOf(name), (send) => sendForEpisode(send, name));
}

function tally({ successes = 0, failures = 0 }) {
  const marked = successes + failures;
  return marked ? `${successes} of ${marked} succeeded (${Math.round((100 * successes) / marked)} %)` : "";
}

function showLast({ last_recording: last, episodes_being_saved: saving }) {
  const kept = last && `${counted(last.episodes, "episode")} in ${nameOf(last.dataset)}`;
  const news = saving ? `The last recording has ${kept}. It is still being saved, so keep so101d running.` : `The last recording saved ${kept}.`;
  const failed = latest().last_job?.cause === "recording_failed" && latest().last_job.message;
  say(byId("recording"), [failed || (last ? news : "To start, press Record in step 1, or Run trials in step 3.")], failed ? "bad" : saving ? "warn" : "");
}

export function showRecording(status) {
  const { recording } = status;
  if (recording?.episode > episode && recording.phase === "recording") begunAt = performance.now();
  episode = recording?.episode;
  const { phase = "", episodes_done: done, episodes_wanted: wanted, seconds, seconds_wanted: length, verdict } = recording ?? {};
  write(byId("phase"), phase, TONES[phase]);
  write(byId("episode"), !recording ? "Not recording" : `${wanted ? `${done} of ${counted(wanted, "episode")}` : counted(done, "episode")} done`);
  write(byId("elapsed"), length ? `${Math.floor(seconds)} of ${length} s` : "");
  write(byId("tally"), tally(recording ?? status.last_recording ?? {}));
  write(byId("disk"), recording?.free_bytes ? `${(recording.free_bytes / 1e9).toFixed(1)} GB free` : "");
  byId("progress").value = length ? seconds / length : 0;
  byId("progress").dataset.tone = TONES[phase] ?? "";
  for (const outcome of ["success", "failure"]) {
    byId(outcome).setAttribute("aria-pressed", recording?.outcome === outcome);
  }
  if (!recording) return showLast(status);
  const lines = [
    verdict && `Episode ${recording.episode} is ${phase === "resetting" ? "" : "so far "}${verdict}.`,
    status.taken_over && "A trial in which you take over counts as failed.",
    `${nameOf(recording.dataset)}: ${recording.task}`,
  ];
  say(byId("recording"), lines, !verdict ? "" : verdict === "good" ? "good" : "warn");
}
