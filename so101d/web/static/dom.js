// Text reaches the page only through `append` and `textContent`, so it is never taken for markup.

export const byId = (id) => document.getElementById(id);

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
  target.dataset.tone = tone;
}
