// Each joint's action against its state, and the stretches that the recorder noted.
import { byId, element, shape, write } from "../dom.js";

const STRETCHES = {
  taken_over: "Taken over",
  limited: "The limiter changed the goal",
  missed: "A tick, a reading or a frame was missed",
  paused: "Resumed after a pause",
};
const KINDS = ["state", "action"];
const MAX_NAMED = 12;
// A joint at rest must not look like one that shakes.
const LEAST_SHARE = 0.05;
let readouts = [];
let step = 1;

const number = (value, digits) => (value == null ? "–" : value.toFixed(digits));

function extent(plot) {
  const values = KINDS.flatMap((kind) => plot[kind] ?? []).filter((value) => value !== null);
  return values.length ? [values.reduce((a, b) => Math.min(a, b)), values.reduce((a, b) => Math.max(a, b))] : [0, 0];
}

function line(values, last, low, high) {
  const point = (value, at) =>
    value === null ? "" : `${values[at - 1] == null ? "M" : "L"}${((at * step) / last).toFixed(5)} ${((high - value) / (high - low)).toFixed(3)}`;
  return values.map(point).join("");
}

const bands = (stretches = [], className, last, y, height) =>
  stretches.map(([start, stop]) => shape("rect", { class: className, x: start / last, width: (stop - start) / last, y, height }));

function figure(plot, [least, most], leastSpan, digits, last, takenOver) {
  const margin = Math.max((leastSpan - (most - least)) / 2, 0);
  const label = `${plot.name}, from ${number(least, digits)} to ${number(most, digits)}`;
  const drawing = shape("svg", { viewBox: "0 -.08 1 1.16", preserveAspectRatio: "none", role: "img", "aria-label": label });
  drawing.append(...bands(takenOver, "taken_over", last, -1, 3));
  const caption = element("figcaption", "", element("b", "", plot.name));
  for (const kind of KINDS.filter((each) => plot[each])) {
    drawing.append(shape("path", { class: kind, d: line(plot[kind], last, least - margin, most + margin) }));
    readouts.push([caption.appendChild(element("span", kind)), plot[kind], kind, digits]);
  }
  const ends = [most + margin, least - margin].map((end) => Object.assign(element("small", "", number(end, digits)), { ariaHidden: true }));
  return element("figure", "", caption, element("div", "graph", drawing, ...ends));
}

function event(name, stretches, fps) {
  const times = stretches.slice(0, MAX_NAMED).map(([start, stop]) => {
    const [from, to] = [start, stop].map((row) => (row / fps).toFixed(1));
    return from === to ? `${from} s` : `${from} to ${to} s`;
  });
  const more = stretches.length > MAX_NAMED ? `, and ${stretches.length - MAX_NAMED} more` : "";
  return element("li", "", element("i", `swatch ${name}`), `${STRETCHES[name]}: ${times.join(", ")}${more}.`);
}

export function showPlots({ rows, plots = [], stretches = {}, step: given = 1 }, fps) {
  [readouts, step] = [[], given];
  const last = Math.max(rows - 1, 1);
  const extents = plots.map(extent);
  const largest = Math.min(Math.max(...extents.flat().map(Math.abs), 0), 200) || 1;
  const figures = plots.map((plot, at) => figure(plot, extents[at], largest * LEAST_SHARE, largest < 10 ? 2 : 1, last, stretches.taken_over));
  // The page must not get shorter while the next episode loads, or it would scroll by itself.
  byId("episode").style.minHeight = `${byId("episode").offsetHeight}px`;
  byId("plots").replaceChildren(...figures);
  const names = Object.keys(STRETCHES);
  byId("stretches").replaceChildren(...names.flatMap((name, at) => bands(stretches[name], name, last, at, 1)));
  byId("events").replaceChildren(...names.filter((name) => stretches[name]?.length).map((name) => event(name, stretches[name], fps)));
}

export function showValues(row, rows) {
  byId("plots").style.setProperty("--now", `${(100 * row) / Math.max(rows - 1, 1)}%`);
  for (const [target, values, kind, digits] of readouts) write(target, `${kind} ${number(values[Math.floor(row / step)], digits)}`);
}

// A finger moves the time only once it slides sideways, so that the page can still be scrolled.
export function connectPlots(seekShare) {
  const seek = (event) => {
    const box = event.target.closest(".graph")?.getBoundingClientRect();
    if (box) seekShare((event.clientX - box.left) / box.width);
  };
  byId("plots").onclick = seek;
  byId("plots").onpointermove = (event) => event.buttons === 1 && Math.abs(event.movementX) > Math.abs(event.movementY) && seek(event);
}
