// Text reaches the page only through `append` and `textContent`, so it is never taken for markup.

export const byId = (id) => document.getElementById(id);
export const nameOf = (path) => path.split("/").pop();

export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

export function shape(tag, attributes) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  return made;
}

// Unchanged text is left alone, so that it can be selected and is not announced again.
export function write(target, text, tone = "") {
  if (target.textContent !== String(text)) target.textContent = text;
  if (target.dataset.tone !== tone) target.dataset.tone = tone;
}

const drawn = new Map();

// Whether this differs from the last value under that key. A phone should not draw the same thing again.
export function isNew(key, value) {
  const [before, now] = [drawn.get(key), JSON.stringify(value)];
  drawn.set(key, now);
  return now !== before;
}

// A button that cannot be used keeps its place and the focus, and can still say why.
export const offer = (button, usable) => button.setAttribute("aria-disabled", !usable);
export const isOffered = (button) => button.getAttribute("aria-disabled") !== "true";

// `choices` are pairs of a value and its label. What is chosen stays so.
export function fill(select, choices) {
  if (choices.map(([value]) => value).join() === [...select.options].map((option) => option.value).join()) return;
  const chosen = select.value;
  select.replaceChildren(...choices.map(([value, label]) => new Option(label ?? value, value, false, value === chosen)));
}

export const counted = (count, noun, plural = `${noun}s`) => `${count} ${count === 1 ? noun : plural}`;
export const percent = (share) => `${100 * Math.min(Math.max(share, 0), 1)}%`;
export const figure = (value, digits, sign = "") => (Number.isFinite(value) ? value.toFixed(digits) + sign : "–");
