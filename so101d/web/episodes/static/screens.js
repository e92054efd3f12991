// A canvas for each camera. All of them change at once, so they always show the same row.
import { byId, element } from "../dom.js";

const WIDTHS = [320, 480, 640, 960];
const holder = byId("pictures");
let screens = [];
let layout;

export function setScreens(cameras) {
  if (layout === (layout = JSON.stringify(cameras))) return;
  screens = cameras.map(({ name, depth }) => {
    const canvas = Object.assign(element("canvas", ""), { role: "img", ariaLabel: `Camera ${name}` });
    const problem = Object.assign(element("p", "text"), { hidden: true, tabIndex: 0 });
    return { canvas, problem, figure: element("figure", "", canvas, problem, element("figcaption", "", depth ? `${name} (depth)` : name)) };
  });
  holder.style.setProperty("--across", cameras.length === 4 ? 2 : Math.min(cameras.length, 3) || 1);
  holder.replaceChildren(...screens.map((each) => each.figure));
}

export function wantedWidth() {
  const width = screens[0].figure.clientWidth * Math.min(devicePixelRatio, 2);
  return WIDTHS.find((each) => each >= width) ?? WIDTHS.at(-1);
}

export const markBehind = (behind) => holder.classList.toggle("behind", behind);

export function clearScreens() {
  for (const { canvas, problem } of screens) [canvas.width, problem.hidden] = [canvas.width, true];
}

function decode(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return createImageBitmap(new Blob([bytes], { type: "image/jpeg" }));
}

// Each of `pictures` has a `jpeg` or a `problem`. Nothing is drawn if they are no longer `wanted()`.
export async function draw(pictures, wanted) {
  const bitmaps = await Promise.all(pictures.map(({ jpeg }) => jpeg && decode(jpeg)));
  if (wanted()) {
    screens.forEach(({ canvas, problem }, at) => {
      const bitmap = bitmaps[at];
      problem.hidden = Boolean(bitmap);
      if (!bitmap) return (problem.textContent = pictures[at].problem);
      if (canvas.width !== bitmap.width || canvas.height !== bitmap.height) [canvas.width, canvas.height] = [bitmap.width, bitmap.height];
      canvas.getContext("2d").drawImage(bitmap, 0, 0);
    });
  }
  for (const bitmap of bitmaps) bitmap?.close();
}
