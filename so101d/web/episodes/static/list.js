// The list of episodes. Its rows change only when it is filled, so a new label moves none of them.
import { byId, element } from "../dom.js";
import { seconds, tagsOf } from "./words.js";

const FILTERS = {
  all: () => true,
  doubtful: (each) => each.problems?.length,
  success: (each) => each.outcome === "success",
  failure: (each) => each.outcome === "failure",
  unmarked: (each) => !each.outcome,
  taken_over: (each) => each.taken_over,
};
const KEYS = { ArrowDown: 1, ArrowUp: -1, PageDown: 10, PageUp: -10, End: Infinity, Home: -Infinity };
const list = byId("list");
const rowOf = (episode) => byId(`episode-${episode}`);
let shown = [];
let chosen;

export function showNoList(text, tone = "") {
  shown = [];
  list.hidden = true;
  Object.assign(byId("empty"), { hidden: false, textContent: text }).dataset.tone = tone;
}

// Gives the numbers of the episodes that pass the filter.
export function fillList({ episodes, fps }) {
  const passing = episodes.filter(FILTERS[byId("filter").value]);
  const rows = new DocumentFragment();
  for (const each of passing) {
    const row = Object.assign(element("div", ""), { id: `episode-${each.episode}`, role: "option", ariaSelected: false });
    row.dataset.episode = each.episode;
    rows.append(row);
    showRow(each, fps, row);
  }
  list.replaceChildren(rows);
  list.removeAttribute("aria-activedescendant");
  list.hidden = !(byId("empty").hidden = true);
  shown = passing.map((each) => each.episode);
  if (!shown.length) showNoList(episodes.length ? "No episode matches. Choose another value under Show." : "The dataset has no episodes yet.");
  return shown;
}

export function showRow(summary, fps, row = rowOf(summary.episode)) {
  const facts = element("span", "", `${seconds(summary.rows, fps)} · ${summary.task}`);
  row?.replaceChildren(element("b", "", summary.episode), " ", facts, " ", element("span", "", ...tagsOf(summary)));
}

export function markChosen(episode, reveal = true) {
  rowOf(chosen)?.setAttribute("aria-selected", false);
  const row = rowOf((chosen = episode));
  row.ariaSelected = true;
  list.setAttribute("aria-activedescendant", row.id);
  if (!reveal) return;
  // `scrollIntoView` would move the page too, and Next with it.
  const top = shown.indexOf(episode) * row.offsetHeight;
  list.scrollTop = Math.min(Math.max(list.scrollTop, top + row.offsetHeight - list.clientHeight), top);
}

export function connectList(choose) {
  const move = (by) => {
    const episode = shown[Math.min(Math.max(shown.indexOf(chosen) + by, 0), shown.length - 1)];
    if (episode !== chosen) choose(episode);
  };
  // The second tap of a double tap would skip an episode.
  byId("previous").onclick = ({ detail }) => detail < 2 && move(-1);
  byId("next").onclick = ({ detail }) => detail < 2 && move(1);
  list.onclick = ({ target, detail }) => {
    const row = target.closest("[role=option]");
    if (row && detail < 2) choose(Number(row.dataset.episode));
  };
  list.onkeydown = (event) => {
    if (!(event.key in KEYS)) return;
    event.preventDefault();
    move(KEYS[event.key]);
  };
}
