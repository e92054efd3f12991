// Each card's own lines: what its buttons would do, or for a while why one of them did not.
import { byId, write } from "./dom.js";

const LIFE_MS = 20000;
// The status that explains a refusal may come just after it.
const SETTLING_MS = 1000;
let notice = null;

// `text` is asked again at every status, and the notice goes when it gives nothing.
export function complain(button, text) {
  notice = { card: button.closest(".card"), text, at: performance.now() };
  write(byId("announcement"), text());
}

export function dismiss() {
  notice = null;
  write(byId("announcement"), "");
}

export function ageNotice({ mode, driver, accepts, findings, stopped_by: stop }) {
  if (!notice) return;
  const age = performance.now() - notice.at;
  const state = JSON.stringify([mode, driver, accepts, stop, findings.map((each) => each.condition)]);
  if (age < SETTLING_MS) notice.state = state;
  if (age > LIFE_MS || state !== (notice.state ??= state) || !notice.text()) dismiss();
}

export function say(card, lines, tone = "") {
  const complaint = notice?.card === card && notice.text();
  write(card.querySelector(".say"), complaint || lines.filter(Boolean).join("\n"), complaint ? "bad" : tone);
}

addEventListener("input", dismiss);
