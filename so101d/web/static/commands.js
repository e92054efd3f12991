// From a tap to the daemon. A second tap does nothing, and STOP waits for nothing.
import { Refusal, command, pause, post } from "./api.js";
import { byId, offer, write } from "./dom.js";
import { complain, dismiss } from "./notices.js";
import { DOUBLE_TAP_MS, isStray } from "./taps.js";

const PATIENCE_MS = 6000;
// A browser opens six connections to one host, and there must always be one for a stop.
const MAX_PENDING = 2;
const STOP_TRIES = 4;
const STOP_PATIENCE_MS = 1500;
// By button: what gives the reason why it cannot be used now.
const obstacles = new Map();
// By button: the command that is under way.
const pending = new Map();
let status;
let stops = 0;

export const latest = () => status;
const stands = () => status && !status.driver && status.mode !== "parking" && status.moves_in_s === null && !status.waiting_for;

export const refusalOf = (...names) =>
  names.filter((name) => !status.accepts.includes(name)).map((name) => status.refusals[name])[0];

// `act` gets `send`, whose commands all date from the tap, so that a stop also cancels those that come later.
// With `confirm`, that has to agree first.
export function connect(button, obstacle, act, confirm = null) {
  let ignoredUntil = 0;
  obstacles.set(button, obstacle);
  button.onclick = async () => {
    const repeated = performance.now() < ignoredUntil;
    if (repeated) ignoredUntil = performance.now() + DOUBLE_TAP_MS;
    if (repeated || isStray() || pending.has(button)) return;
    if (obstacle()) return complain(button, obstacle);
    if (pending.size >= MAX_PENDING) return complain(button, () => pending.size && "Wait for the other commands to finish.");
    if (confirm && !(await confirm())) return;
    const [{ stamp }, stopsBefore, abort] = [status, stops, new AbortController()];
    const send = (name, body = {}, query = {}) => command(name, stamp, body, abort.signal, query);
    ignoredUntil = performance.now() + DOUBLE_TAP_MS;
    pending.set(button, { abort, heardAt: performance.now() });
    dismiss();
    try {
      await act(send, abort.signal);
    } catch (error) {
      const text = error instanceof Refusal ? error.message : "The daemon did not answer. Check what the arm is doing.";
      if (stops === stopsBefore) complain(button, () => text);
    } finally {
      pending.delete(button);
    }
  };
}

// For an `act` whose object changed by itself at `changedAt`. A tap just after that was meant for the old one.
export function refuseIfJustChanged(changedAt, change) {
  if (performance.now() - changedAt < DOUBLE_TAP_MS) throw new Refusal(409, `${change}, so nothing was done.`);
}

export function abandonCommands() {
  for (const { abort } of pending.values()) abort.abort();
}

export function showCommands(news) {
  status = news;
  const now = performance.now();
  for (const each of pending.values()) {
    // Loading a policy may take minutes, and the status says so all the while.
    if (status.policy?.loading || status.recording?.phase === "starting") each.heardAt = now;
    if (now - each.heardAt > PATIENCE_MS) each.abort.abort();
  }
  for (const [button, obstacle] of obstacles) {
    const reason = obstacle();
    offer(button, !reason && !pending.has(button));
    button.title = reason || "";
  }
  // A stop that was not confirmed matters only until the arm is seen to stand.
  if (stands()) write(byId("unconfirmed"), "");
}

async function stop() {
  const stood = stands();
  stops += 1;
  dismiss();
  for (let tries = 0; tries < STOP_TRIES; tries += 1) {
    try {
      await post("commands/hold", {}, {}, AbortSignal.timeout(STOP_PATIENCE_MS));
      return write(byId("unconfirmed"), "");
    } catch (error) {
      // On a slow connection, the status may show the stop before its answer comes.
      if (!stood && stands() && !pending.size) return;
      const cause = error instanceof Refusal ? error.message : "The daemon does not answer.";
      write(byId("unconfirmed"), `The stop is NOT confirmed. ${cause}`, "bad");
      byId("news").scrollTop = 0;
      if (error instanceof Refusal) return;
      await pause(300);
    }
  }
}

// `stopping` runs first, to close any question.
export function connectStop(stopping) {
  const stopNow = () => {
    stopping();
    if (document.body.dataset.daemon !== "false") stop();
  };
  // A finger that slides a little makes no click.
  byId("stop").onpointerdown = stopNow;
  byId("stop").onclick = (event) => event.detail === 0 && stopNow();
  addEventListener("keydown", (event) => event.key === "Escape" && !event.repeat && stopNow());
}
