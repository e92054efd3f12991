// Notices the second tap of a double tap when something else has come under the finger, as after a dialog closes.
export const DOUBLE_TAP_MS = 800;
const NEAR_PIXELS = 30;
let last = { at: -Infinity };
let stray = false;

export const isStray = () => stray;

function notice({ target, clientX: x, clientY: y, timeStamp: at }) {
  const aim = target.closest("button, a") ?? target;
  stray = at - last.at < DOUBLE_TAP_MS && Math.hypot(x - last.x, y - last.y) < NEAR_PIXELS && aim !== last.aim;
  last = { x, y, at, aim: stray ? last.aim : aim };
}

addEventListener("pointerdown", notice, true);
addEventListener("keydown", () => (stray = false), true);
// A screen reader clicks without a pointer.
addEventListener("click", (event) => event.detail || (stray = false), true);
