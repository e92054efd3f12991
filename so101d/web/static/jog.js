// Buttons that move the arm while they are held. The daemon stops it when their reports cease.
import { Refusal, pause, post } from "./api.js";
import { latest } from "./commands.js";
import { byId, element, fill, isOffered, offer, write } from "./dom.js";
import { complain, say } from "./notices.js";
import { isStray } from "./taps.js";

const REPORT_MS = 50;
const PATIENCE_MS = 1000;
// For each of the daemon's six axes: its two buttons, and the direction in which the first one moves it.
const AXES = {
  tip: [["Left", "Right", 1], ["Forward", "Back", 1], ["Up", "Down", 1], ["Tilt up", "Tilt down", -1], ["Roll −", "Roll +", -1], ["Close", "Open", -1]],
  joints: [["Pan −", "Pan +", 1], ["Lift −", "Lift +", -1], ["Elbow −", "Elbow +", 1], ["Flex −", "Flex +", -1], ["Roll −", "Roll +", -1], ["Close", "Open", -1]],
};
const fields = byId("jog").querySelector("form").elements;
const buttons = Array.from({ length: 12 }, () => element("button", ""));
let held = null;
let reporting = false;
let obstacle = "";

async function tell(button) {
  const at = buttons.indexOf(button);
  const axes = AXES[fields.space.value].map(([, , sign], axis) => (axis === at >> 1 ? (at % 2 ? -sign : sign) : 0));
  const body = { axes, space: fields.space.value, speed: fields.speed.value, arm: fields.arm.value || null };
  try {
    const answer = await post("jog", { stamp: latest().stamp }, body, AbortSignal.timeout(PATIENCE_MS));
    if (button) obstacle = answer.obstacle;
  } catch (error) {
    obstacle = error instanceof Refusal ? error.message : "The daemon does not answer, so the arm waits.";
  }
}

// One report at a time, so that none overtakes the one that lets go. The shortest press is one small step.
async function report() {
  reporting = true;
  while (held) {
    await Promise.all([tell(held), pause(REPORT_MS)]);
    if (!held) await tell(null);
  }
  reporting = false;
}

function press(button) {
  if (isStray()) return;
  if (!isOffered(button)) return complain(button, () => !isOffered(button) && "Press Start jog first.");
  letGo();
  held = button;
  button.classList.add("held");
  if (!reporting) report();
}

export function letGo() {
  held?.classList.remove("held");
  held = null;
}

function label() {
  letGo();
  buttons.forEach((button, at) => write(button, AXES[fields.space.value][at >> 1][at % 2]));
}

export function connectJog(rig) {
  fill(fields.arm, Object.keys(rig.arms).map((name) => [name]));
  fields.arm.parentElement.hidden = fields.arm.length < 2;
  for (const button of buttons) {
    button.onpointerdown = (event) => event.button === 0 && press(button);
    button.onpointerleave = button.onblur = () => held === button && letGo();
    button.oncontextmenu = (event) => event.preventDefault();
    button.onkeydown = (event) => {
      if (![" ", "Enter"].includes(event.key)) return;
      event.preventDefault();
      if (!event.repeat) press(button);
    };
    // A screen reader can only click.
    button.onclick = (event) => {
      if (event.detail) return;
      press(button);
      letGo();
    };
  }
  for (const name of ["pointerup", "pointercancel", "keyup", "blur", "visibilitychange"]) addEventListener(name, letGo);
  fields.space.onchange = label;
  fields.arm.onchange = letGo;
  label();
  byId("pad").append(...buttons);
}

export function showJog(status, arms, isKnown) {
  const driving = status.driver === "dashboard";
  if (!driving) {
    letGo();
    obstacle = "";
  }
  for (const button of buttons) offer(button, driving);
  const tip = isKnown(fields.arm.value) && arms[fields.arm.value].pose_points?.tip;
  write(byId("tip"), tip ? `tip ${tip.map((mm, axis) => `${"xyz"[axis]} ${Math.round(mm)}`).join(", ")} mm` : "");
  const usual = driving
    ? "The arm moves while you hold a button, and stops when you let go."
    : "Start jog turns torque on. Then the arm moves only while you hold one of these buttons.";
  say(byId("jog"), [obstacle || usual], obstacle ? "warn" : "");
}
