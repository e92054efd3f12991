import { byId, shape } from "./dom.js";

const AZIMUTH = -0.35;
const ELEVATION = 0.36;
const SCALE = 0.56;
const ORIGIN = [138, 232];
// The points that each part joins, and its thickness in millimetres.
const PARTS = [
  [["pan", "lift"], 46],
  [["lift", "elbow"], 36],
  [["elbow", "wrist"], 32],
  [["wrist", "roll"], 30],
  [["hinge", "jaw"], 11],
  [["tip", "heel", "roll", "hinge"], 14],
];

// Millimetres from the foot of the pan axis.
function project([x, y, z]) {
  const across = x * Math.cos(AZIMUTH) - y * Math.sin(AZIMUTH);
  const away = x * Math.sin(AZIMUTH) + y * Math.cos(AZIMUTH);
  const up = z * Math.cos(ELEVATION) + away * Math.sin(ELEVATION);
  return `${(ORIGIN[0] + SCALE * across).toFixed(1)} ${(ORIGIN[1] - SCALE * up).toFixed(1)}`;
}

const stroke = (kind, points, width) =>
  shape("path", { class: kind, d: `M${points.map(project).join("L")}`, "stroke-width": width * SCALE });

function floor() {
  const at = (radius, degrees) => {
    const angle = (degrees * Math.PI) / 180;
    return [radius * Math.cos(angle), radius * Math.sin(angle), 0];
  };
  const arc = (radius) => Array.from({ length: 61 }, (_, i) => at(radius, 4 * i - 120));
  const spokes = Array.from({ length: 9 }, (_, i) => [at(0, 0), at(400, 30 * i - 120)]);
  return [...[100, 200, 300, 400].map(arc), ...spokes].map((line) => stroke("floor", line, 1.6));
}

const BASE = [[-49, 0, 14], [16, 0, 14], [0, 0, 14], [0, 0, 50]];
// By the arm's name: the group that holds its moving parts.
const drawings = new Map();

// The first arm takes the page's figure, and a second gets a copy beside it.
function addDrawing(name) {
  const first = byId("arm").parentElement;
  const figure = drawings.size ? first.cloneNode(true) : first;
  const [picture, moving] = [figure.querySelector("svg"), shape("g", {})];
  picture.replaceChildren(...floor(), moving);
  if (drawings.size) {
    picture.id = `${name}-arm`;
    first.after(figure);
  }
  if (name) {
    picture.setAttribute("aria-label", `The ${name} arm's pose`);
    figure.querySelector("b").textContent = `${name} arm`;
  }
  drawings.set(name, moving);
}

export function showArms(arms) {
  for (const [name, { pose_points: pose, goal_points: goal }] of Object.entries(arms)) {
    if (!drawings.has(name)) addDrawing(name);
    drawings.get(name).replaceChildren(...(pose ? drawn(pose, goal) : []));
  }
}

function drawn(pose, goal) {
  const centred = ([x, y, z]) => [x - pose.pan[0], y, z];
  const parts = (points) => PARTS.map(([names, width]) => [names.map((name) => centred(points[name])), width]);
  const layer = (kind, strokes) => {
    const group = shape("g", { class: kind });
    group.append(...strokes.map(([points, width]) => stroke("", points, width)));
    return group;
  };
  const hubs = [pose.lift, pose.elbow, pose.wrist].map(centred).map((point) => [point, point]);
  return [
    layer("shadow", parts(pose).map(([points, width]) => [points.map(([x, y]) => [x, y, 0]), width])),
    stroke("base", BASE, 44),
    layer("ghost", parts(goal)),
    ...parts(pose).flatMap(([points, width]) => [stroke("edge", points, width + 4), stroke("link", points, width)]),
    ...hubs.flatMap((hub) => [stroke("hub", hub, 24), stroke("pin", hub, 7)]),
  ];
}
