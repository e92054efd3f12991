// Label, trim, drop and replay. Each is about the episode and the list that were on screen when it was asked for.
import { Refusal, command } from "../api.js";
import { latest } from "../commands.js";
import { byId, counted, offer, write } from "../dom.js";
import { isLinked, whileLinked } from "../link.js";
import { pause, presentRow } from "./player.js";
import { ask } from "./question.js";
import { STALE, checkVersion, sendEdit } from "./server.js";
import { seconds } from "./words.js";

const REPLAY_MS = 60_000;
const SECOND_TAP_MS = 1000;
const outcomes = [...byId("outcomes").children];
const keepers = ["keep-from", "keep-to", "keep-moving", "keep-all"].map(byId);
let listing, summary, detail, page;
let kept = [0, 0];
let busy = false;
// The button whose refusal is on show, so that it goes when its cause does.
let refused = null;
let renumberedAt = -Infinity;

export function say(text, tone = "") {
  refused = null;
  write(byId("notice"), text, tone);
}

const isWhole = () => kept[1] - kept[0] === summary.rows;
const keptText = () => `${(kept[0] / listing.fps).toFixed(2)} to ${seconds(kept[1], listing.fps, 2)} (rows ${kept[0]} to ${kept[1] - 1})`;

function replayRefusal() {
  const status = isLinked() && latest();
  if (!status) return "There is no connection to the daemon.";
  const arms = Object.keys(status.joints).length / 6;
  if (detail?.unplayable) return detail.unplayable;
  if (listing.arms !== arms) return `This dataset is for ${counted(listing.arms, "arm")}, and the rig has ${arms}.`;
  return status.refusals.replay;
}

// Why a button would do nothing now, if so.
function refusal(button) {
  if (busy) return "Wait until the last change is done.";
  if (button.dataset.outcome) return listing.refusals.label;
  if (keepers.includes(button) && button.id !== "keep-moving") return listing.refusals.trim;
  if (!detail) return "Wait until the episode is shown.";
  if (button.id === "drop") return listing.refusals.drop;
  if (button.id === "replay") return replayRefusal();
  if (button.id === "trim") return listing.refusals.trim ?? (isWhole() && "First choose what to keep, with Start here, End here or Find idle.");
  return listing.refusals.trim ?? (!detail.moving && "No motion of the arm was found in this episode.");
}

// The buttons are never `disabled`: that would take the focus away, and a tap could not ask for the reason.
export function showActions() {
  if (!summary) return;
  if (refused && refusal(refused.button) !== refused.reason) say("");
  for (const button of byId("edits").querySelectorAll("button")) offer(button, !refusal(button));
  for (const button of outcomes) button.ariaPressed = button.dataset.outcome === (summary.outcome ?? "none");
  const last = Math.max(summary.rows - 1, 1);
  byId("episode").style.setProperty("--from", `${(100 * kept[0]) / last}%`);
  byId("episode").style.setProperty("--to", `${(100 * (kept[1] - 1)) / last}%`);
}

export function offerActions(...shown) {
  if (listing && shown[0].version !== listing.version) renumberedAt = performance.now();
  if (shown[1] !== summary) kept = [0, shown[1].rows];
  [listing, summary, detail] = shown;
  showActions();
}

function keep(start, stop) {
  kept = [start, stop];
  say(isWhole() ? "The whole episode is kept." : `Trim would keep ${keptText()}.`);
  showActions();
}

async function attempt(doing, work) {
  busy = true;
  say(doing);
  showActions();
  try {
    await work();
  } catch (error) {
    if (error.status === STALE) await page.reload("Nothing was done: the dataset had changed. Episodes may have new numbers, so look again.", "warn");
    else if (error instanceof Refusal) say(error.message, "bad");
    else await page.reload("so101d did not answer. Check whether it was done before you try again.", "bad");
  }
  busy = false;
  showActions();
}

function label(outcome) {
  const [from, which] = [listing, summary];
  return attempt(`Marking episode ${which.episode}…`, async () => {
    await sendEdit(from, which.episode, "label", { outcome });
    which.outcome = outcome === "none" ? null : outcome;
    page.relabelled(from, which);
    say(`Episode ${which.episode} ${which.outcome ? `is marked as a ${outcome}` : "has no mark"}.`);
  });
}

async function trim(button) {
  const [from, { episode, rows }, [start, stop]] = [listing, summary, kept];
  const cut = counted(rows - stop + start, "row");
  const text = `This keeps ${keptText()}, and cuts ${cut} from ${from.name}. It cannot be undone.`;
  if (!(await ask(button, { title: `Trim episode ${episode}?`, text, yes: `Trim episode ${episode}` }))) return;
  await attempt(`Trimming episode ${episode}…`, async () => {
    await sendEdit(from, episode, "trim", { start, stop });
    await page.reload(`Cut ${cut} from episode ${episode}.`, "good", 0);
  });
}

async function drop(button) {
  const [from, { episode, rows, task }] = [listing, summary];
  const renumbered = from.complete && episode === from.episodes.at(-1).episode ? "" : " Later episodes get new numbers.";
  const text = `This removes ${seconds(rows, from.fps)} from ${from.name}. It cannot be undone.${renumbered}\nTask: ${task}`;
  if (!(await ask(button, { title: `Drop episode ${episode}?`, text, yes: `Drop episode ${episode}` }))) return;
  await attempt(`Dropping episode ${episode}…`, async () => {
    await sendEdit(from, episode, "drop");
    await page.reload(`Dropped episode ${episode}.${renumbered && ` The one that was ${episode + 1} is now ${episode}.`}`, "good", 0);
  });
}

async function replay(button) {
  const [from, { episode, rows }, { stamp, driver }] = [listing, summary, latest()];
  const arm = from.arms > 1 ? "both arms" : "the arm";
  const text = [
    `Episode ${episode} of ${from.name} will drive ${arm}${driver ? `, in place of the ${driver}` : ""}:`,
    `first to its start pose, then through the whole recording of ${seconds(rows, from.fps)}. Make room around ${arm}.`,
    from.units ? "" : "The dataset does not state its units. LeRobot records in degrees from 0.4.4, and in percent before.",
  ].join(" ");
  const units = byId("replay-options").querySelector("[name=units]");
  if (units.dataset.of !== from.name) [units.value, units.dataset.of] = ["", from.name];
  units.options[0].text = from.units ?? "not known";
  units.disabled = Boolean(from.units);
  const chosen = await ask(button, { title: `Replay episode ${episode} on ${arm}?`, text, yes: `Move ${arm}`, options: true });
  if (!chosen) return;
  if (replayRefusal()) return say(replayRefusal(), "warn");
  await attempt(`Starting the replay of episode ${episode}…`, async () => {
    const signal = whileLinked();
    await checkVersion(from, episode, signal);
    // The stamp is from before the question, so any stop since then voids the replay.
    const body = { dataset: from.name, episode, speed: Number(chosen.speed), units: chosen.units || null };
    await command("replay", stamp, body, AbortSignal.any([signal, AbortSignal.timeout(REPLAY_MS)]));
    say("");
  });
}

// `given` has `reload(message, tone, row)` and `relabelled(listing, summary)`.
export function connectActions(given) {
  page = given;
  const deeds = {
    "keep-from": () => keep(presentRow(), kept[1] > presentRow() ? kept[1] : summary.rows),
    "keep-to": () => keep(kept[0] <= presentRow() ? kept[0] : 0, presentRow() + 1),
    "keep-moving": () => keep(...detail.moving),
    "keep-all": () => keep(0, summary.rows),
    trim,
    drop,
    replay,
  };
  byId("edits").onclick = ({ target: button }) => {
    if (button.tagName !== "BUTTON" || busy) return;
    const reason = refusal(button);
    if (reason) {
      say(reason, "warn");
      return (refused = { button, reason });
    }
    // It asks no question, so a second tap must not reach the episode that has just got this number.
    if (button.dataset.outcome) return performance.now() - renumberedAt > SECOND_TAP_MS && label(button.dataset.outcome);
    pause();
    deeds[button.id](button);
  };
}
