// Asks before what cannot be undone. A second tap neither answers it nor reaches what lies behind it.
import { byId, isOffered, offer, write } from "../dom.js";

const DEAF_MS = 700;
const dialog = byId("question");
const form = dialog.querySelector("form");
const buttons = [byId("question-no"), byId("question-yes")];
const page = byId("browser");
let finish = () => {};
let timer;

// Every further tap or key starts the wait again, so that a run of them never gets through.
function deafen(then) {
  clearTimeout(timer);
  timer = setTimeout(() => {
    document.onpointerdown = document.onkeydown = null;
    then();
  }, DEAF_MS);
  document.onpointerdown = document.onkeydown = ({ key }) => {
    if (key === undefined || key === "Enter" || key === " ") deafen(then);
  };
}

const listen = (listening) => buttons.forEach((button) => offer(button, listening));
const covers = (one, other) => one.left < other.right && other.left < one.right;

export const cancelQuestion = () => finish(null);

// Gives the form's values, or null.
export function ask(opener, { title, text, yes, options = false }) {
  write(byId("question-title"), title);
  write(byId("question-text"), text);
  write(buttons[1], yes);
  byId("replay-options").hidden = !options;
  dialog.classList.remove("swapped");
  listen(false);
  dialog.show();
  dialog.focus({ preventScroll: true });
  page.inert = true;
  const [from, no, confirm] = [opener, ...buttons].map((each) => each.getBoundingClientRect());
  dialog.classList.toggle("swapped", covers(from, confirm) && !covers(from, no));
  deafen(() => listen(true));
  return new Promise((answered) => {
    finish = (answer) => {
      finish = () => {};
      dialog.close();
      deafen(() => {
        page.inert = false;
        if (document.activeElement === document.body) opener.focus({ preventScroll: true });
      });
      answered(answer);
    };
  });
}

export function connectQuestion() {
  const listening = () => isOffered(buttons[0]);
  buttons[0].onclick = () => listening() && finish(null);
  form.onsubmit = (event) => {
    event.preventDefault();
    if (listening()) finish(Object.fromEntries(new FormData(form)));
  };
  addEventListener("keydown", ({ key }) => key === "Escape" && finish(null));
}
