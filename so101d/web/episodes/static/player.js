// The time in an episode. The pictures, the plots and the slider all follow it.
import { byId, write } from "../dom.js";
import { Film } from "./film.js";
import { connectPlots, showValues } from "./plots.js";
import { clearScreens, draw, markBehind, setScreens } from "./screens.js";
import { seconds } from "./words.js";

const scrub = byId("scrub");
let film;
// In rows, with a fraction while playing.
let position = 0;
let playing = false;
let drawn = null;
let drawing = false;
let frameRequest;

export const presentRow = () => Math.floor(position);
const rate = () => (playing ? film.listing.fps * byId("pace").value : 0);
// While playing, the pictures may be of every few rows only.
const rowToShow = () => film.nearest(presentRow(), playing ? Math.ceil(Math.max(rate() / 2, film.step)) : 0);

export function load(listing, summary, row, signal, failed) {
  setScreens(listing.cameras);
  clearScreens();
  const { step = 1 } = film ?? {};
  film = Object.assign(new Film(listing, summary, signal, refresh, failed), { step });
  scrub.max = Math.max(summary.rows - 1, 0);
  drawn = null;
  seek(row);
}

function showTime(row, waiting) {
  const { length, listing: { fps } } = film;
  const time = `${(row / fps).toFixed(2)} of ${seconds(length, fps, 2)}, row ${row}`;
  scrub.value = row;
  // A screen reader would otherwise speak without end.
  if (!playing) scrub.ariaValueText = time;
  write(byId("clock"), `${waiting ? "Loading… " : ""}${time}`);
  showValues(row, length);
  markBehind(waiting);
}

export async function refresh() {
  film.fetch(presentRow(), rate());
  const [row, mine] = [rowToShow(), film];
  if (row === null || row === drawn) return showTime(row ?? presentRow(), row === null);
  if (drawing) return;
  drawing = true;
  try {
    await draw(film.at(row), () => film === mine);
  } finally {
    drawing = false;
  }
  if (film === mine) showTime((drawn = row), false);
  if (!playing) refresh();
}

function advance(before) {
  frameRequest = requestAnimationFrame((now) => {
    // A hidden tab gets no frames, and goes on from where it was.
    if (rowToShow() !== null) position += (Math.min(Math.max(now - before, 0), 250) / 1000) * rate();
    if (position >= film.length - 1) return seek(film.length - 1);
    refresh();
    advance(now);
  });
}

function play() {
  if (playing) return;
  if (position >= film.length - 1) position = 0;
  playing = true;
  advance(performance.now());
}

function seek(row) {
  playing = false;
  cancelAnimationFrame(frameRequest);
  position = Math.max(Math.min(Math.round(row), film.length - 1), 0);
  refresh();
}

// At the row that is on screen.
export const pause = () => film && seek(playing ? scrub.valueAsNumber : presentRow());

export function connectPlayer() {
  byId("play").onclick = play;
  byId("pause").onclick = pause;
  byId("back").onclick = () => seek(presentRow() - 1);
  byId("forward").onclick = () => seek(presentRow() + 1);
  scrub.oninput = () => seek(scrub.valueAsNumber);
  connectPlots((share) => seek(share * (film.length - 1)));
  for (const target of [scrub, byId("list")]) {
    target.addEventListener("keydown", (event) => {
      if (event.key !== " ") return;
      event.preventDefault();
      if (!event.repeat) (playing ? pause : play)();
    });
  }
}
