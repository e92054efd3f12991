// Under a daemon: the dashboard's bar, with STOP and what the arm is doing.
import { follow, pause } from "../api.js";
import { showBar, showNoLink } from "../bar.js";
import { showCommands, stop } from "../commands.js";
import { byId } from "../dom.js";

const [SLOW_MS, LOST_MS] = [600, 2000];
const DAEMON_ENDED = 4000;
let latest = null;
let linked = new AbortController();

export const latestStatus = () => latest;
// Ends with the connection, so that a command cannot go out long after it was asked for.
export const whileLinked = () => linked.signal;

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

export async function watchArm(changed, lost) {
  let [heardAt, slowUntil, posture, timer] = [0, 0, null, undefined];
  const lose = () => {
    if (latest) lost();
    [latest, heardAt] = [null, 0];
    showNoLink("lost", posture);
    changed();
  };
  const show = (text) => {
    const now = performance.now();
    if (heardAt && now - heardAt > SLOW_MS) slowUntil = now + LOST_MS;
    [latest, heardAt, posture] = [JSON.parse(text).status, now, null];
    clearTimeout(timer);
    timer = setTimeout(lose, LOST_MS);
    showBar(latest, !latest.findings.some((each) => each.condition === "no_ticks"), now < slowUntil);
    showCommands(latest);
    changed();
  };
  for (;;) {
    const closed = await follow("live", show);
    if (closed?.code === DAEMON_ENDED) posture = closed.reason;
    lose();
    linked.abort();
    linked = new AbortController();
    await pause();
  }
}
