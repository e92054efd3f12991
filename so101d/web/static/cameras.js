import { follow, pause } from "./api.js";
import { element, isNew, shape } from "./dom.js";
import { isLinked } from "./link.js";
import { addView, caption } from "./views.js";

const OLD_MS = 1000;
const cameras = new Map();

async function watch(name, camera) {
  const draw = async (jpeg) => {
    if (jpeg.size) {
      const picture = await createImageBitmap(jpeg);
      Object.assign(camera.canvas, { width: picture.width, height: picture.height });
      camera.canvas.getContext("bitmaprenderer").transferFromImageBitmap(picture);
      camera.drawnAt = performance.now();
    }
    return !document.hidden;
  };
  for (;;) {
    if (isLinked() && !document.hidden) await follow(`cameras/${encodeURIComponent(name)}`, draw);
    await pause();
  }
}

export function addCameras(rig) {
  for (const name of rig.cameras) {
    const [canvas, marks] = [element("canvas", ""), shape("svg", { class: "marks", role: "img" })];
    canvas.ariaHidden = true;
    cameras.set(name, { canvas, marks, view: addView(name, canvas, marks), drawnAt: -Infinity });
    watch(name, cameras.get(name));
  }
}

function showMarks(name, { canvas: { width, height }, marks: layer }, marks) {
  const size = width / 18;
  const drawn = marks.flatMap(({ x, y, label }) => {
    const [cx, cy] = [x * width, y * height];
    const below = y < 0.8 ? 2.1 : -1.4;
    const text = shape("text", { x: cx, y: cy + below * size, "font-size": size, "stroke-width": size / 5 });
    text.append(label);
    return [shape("circle", { cx, cy, r: size, "stroke-width": size / 7 }), text];
  });
  const seen = marks.length ? `, where the policy sees: ${marks.map((mark) => mark.label).join(", ")}` : "";
  layer.setAttribute("aria-label", `Camera ${name}${seen}`);
  layer.setAttribute("viewBox", `0 0 ${width} ${height}`);
  layer.replaceChildren(...drawn);
}

export function showCameras(status) {
  for (const [name, camera] of cameras) {
    const { frame_age_ms: age, live } = status.cameras[name];
    const late = performance.now() - camera.drawnAt > OLD_MS;
    caption(camera.view, !live ? "no frames" : late ? "not live" : `${age.toFixed(0)} ms`, !live || late);
    const marks = status.marks.filter((mark) => mark.camera === name);
    if (isNew(`marks ${name}`, [marks, camera.canvas.width])) showMarks(name, camera, marks);
  }
}
