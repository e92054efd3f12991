// The frames round cameras and drawings.
import { byId, element, write } from "./dom.js";

export function addView(title, ...contents) {
  const label = element("figcaption", "", element("b", "", title), element("span", ""));
  return byId("views").appendChild(element("figure", "card stale", ...contents, label));
}

export function caption(view, text, stale) {
  write(view.querySelector("figcaption span"), text);
  view.classList.toggle("stale", stale);
}
