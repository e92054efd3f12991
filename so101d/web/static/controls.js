// STOP, the plain commands, and the question before a release.
import { connect, connectStop, refusalOf } from "./commands.js";
import { byId, isOffered, offer } from "./dom.js";
import { say } from "./notices.js";
import { isStray } from "./taps.js";

const READING_MS = 1000;
const MARGIN = 10;
let answer = () => {};

export const operatorOf = (status, rig) => status.jog?.device ?? (rig.leader ? "leader" : null);
export const isAsking = () => byId("confirm").open;
export const withdrawQuestion = () => answer(false);

// In the part of the screen that is furthest from the button which opened it, and never over STOP.
function place(dialog, opener) {
  const [from, bar, own] = [opener, document.querySelector("header"), dialog].map((each) => each.getBoundingClientRect());
  const [top, bottom] = bar.top > 0 ? [0, bar.top] : [bar.bottom, innerHeight];
  const away = (at, low, high, size) => (at > (low + high) / 2 ? low + MARGIN : Math.max(high - size - MARGIN, low));
  dialog.style.top = `${away(from.top + from.height / 2, top, bottom, own.height)}px`;
  dialog.style.left = `${away(from.left + from.width / 2, 0, document.body.clientWidth, own.width)}px`;
}

// The dialog is not modal, which would put STOP out of reach.
async function askToRelease() {
  const [dialog, drop] = [byId("confirm"), byId("drop")];
  let timer;
  // Tapping on keeps the button off, so no run of taps can confirm.
  const wait = () => {
    clearTimeout(timer);
    offer(drop, false);
    timer = setTimeout(() => offer(drop, true), READING_MS);
  };
  wait();
  byId("shade").hidden = false;
  byId("cards").inert = true;
  dialog.show();
  place(dialog, byId("release"));
  const confirmed = await new Promise((given) => {
    answer = given;
    byId("keep").onclick = () => given(false);
    drop.onclick = () => (isOffered(drop) && !isStray() ? given(true) : wait());
  });
  clearTimeout(timer);
  dialog.close();
  byId("shade").hidden = true;
  byId("cards").inert = document.body.dataset.link === "lost";
  byId("release").focus({ preventScroll: true });
  return confirmed;
}

export function connectControls() {
  connectStop(withdrawQuestion);
  // Enter in a field must not start the arm.
  byId("cards").onsubmit = (event) => event.preventDefault();
  for (const button of document.querySelectorAll("[data-command]")) {
    const name = button.dataset.command;
    connect(button, () => refusalOf(name), (send) => send(name));
  }
  connect(byId("release"), () => refusalOf("release"), (send) => send("release"), askToRelease);
}

export function showControls(status, rig) {
  const operator = operatorOf(status, rig);
  const accepted = (name) => status.accepts.includes(name);
  const following = [accepted("teleop") && "Teleoperate", accepted("takeover") && "Take over"].filter(Boolean);
  say(byId("control"), [
    status.resumes && (accepted("resume") ? `Resume starts ${status.resumes}.` : `It cannot resume: ${status.refusals.resume}`),
    following.length && `${following.join(" or ")} moves the arm to follow the ${operator}.`,
    status.fault && accepted("clear") && "Clear fault does not move the arm.",
    accepted("handback") && "Hand back lets the policy drive again.",
    accepted("park") && "Park moves the arm to its rest pose and turns torque off.",
  ]);
}
