// The table from above, with forward at the top: every arm, and the workspace's box. Lengths are in millimetres.
import { PARTS } from "./arm.js";
import { shape } from "./dom.js";
import { addView, caption } from "./views.js";

const [REACH, BEHIND, FAR] = [480, 160, 20000];
// Where a pair is drawn whose configuration does not say where it stands.
const GUESSED_Y = { left: 220, right: -220 };
const bases = new Map();
let view, moving, box, note;

const stroke = (kind, points, width) =>
  shape("path", { class: kind, d: `M${points.map(([x, y]) => `${-y} ${-x}`).join("L")}`, "stroke-width": width });

function onTable({ x_mm: x0, y_mm: y0, yaw_deg: yaw }, [x, y]) {
  const [cos, sin] = [Math.cos, Math.sin].map((each) => each((yaw * Math.PI) / 180));
  return [x0 + x * cos - y * sin, y0 + x * sin + y * cos];
}

export function addWorkspace(rig) {
  const arms = Object.entries(rig.arms);
  for (const [name, { base }] of arms) bases.set(name, base ?? { x_mm: 0, y_mm: GUESSED_Y[name] ?? 0, yaw_deg: 0 });
  const guessed = arms.length > 1 && !arms[0][1].base;
  const arcs = [...bases.values()].map((base) =>
    Array.from({ length: 45 }, (_, i) => ((5 * i - 110) * Math.PI) / 180).map((angle) =>
      onTable(base, [REACH * Math.cos(angle), REACH * Math.sin(angle)]),
    ),
  );
  const [xs, ys] = [0, 1].map((axis) => arcs.flat().map((point) => -point[axis]));
  const [left, top] = [Math.min(...ys) - 20, Math.min(...xs) - BEHIND];
  const viewBox = `${left} ${top} ${Math.max(...ys) + 20 - left} ${Math.max(...xs) + 20 - top}`;
  const picture = shape("svg", { class: "arm", viewBox, role: "img", "aria-label": "Drawing: the workspace from above" });
  const [[near, far], [right, leftmost]] = [rig.box?.x_mm, rig.box?.y_mm].map((ends) => ends ?? [-FAR, FAR]);
  const corners = [[near, right], [far, right], [far, leftmost], [near, leftmost], [near, right]];
  // Without bases, each arm measures the box from itself.
  const origins = guessed ? [...bases.values()] : [{ x_mm: 0, y_mm: 0, yaw_deg: 0 }];
  [box, moving] = [shape("g", {}), shape("g", {})];
  box.append(...origins.map((origin) => stroke("boundary", corners.map((each) => onTable(origin, each)), 6)));
  picture.append(...arcs.map((arc) => stroke("floor", arc, 4)), box, moving);
  note = guessed ? "positions not set" : "";
  view = addView("from above", picture);
}

export function showWorkspace(workspace, arms, isKnown) {
  const strokes = Object.entries(arms).flatMap(([name, { pose_points: pose }]) => {
    if (!pose) return [];
    const placed = (points) => points.map((point) => onTable(bases.get(name), point));
    const parts = PARTS.map(([names, width]) => [placed(names.map((each) => pose[each])), width]);
    return [
      stroke("base", placed([[-10, 0], [40, 0]]), 80),
      ...parts.flatMap(([points, width]) => [stroke("edge", points, width + 6), stroke("link", points, width)]),
    ];
  });
  moving.replaceChildren(...strokes);
  const limits = workspace?.limiting.map((name) => name.replace("_", " ")) ?? [];
  box.dataset.tone = limits.includes("box") ? "warn" : "";
  const state = limits.length ? `at the ${limits.join(", ")}` : note || (workspace ? "within limits" : "no limits set");
  const live = Object.keys(arms).every(isKnown);
  caption(view, live ? state : "not live", !live);
}
