// An episode's pictures. One request is under way at a time, and asks for what is wanted by then.
import { readPictures } from "./server.js";
import { wantedWidth } from "./screens.js";

const MAX_STEP = 60;
const MAX_COUNT = 60;
const MAX_ROWS_KEPT = 900;
const AHEAD_SECONDS = 2;

export class Film {
  #rows = new Map();
  #fetching = false;
  #broken = false;
  // On a slow connection or computer, only every `step`th row is fetched, and the time keeps its pace.
  step = 1;

  constructor(listing, { episode, rows }, signal, arrived, failed) {
    Object.assign(this, { listing, episode, length: rows, signal, arrived, failed });
  }

  at(row) {
    return this.listing.cameras.length ? this.#rows.get(row) : [];
  }

  // The newest row up to `row` that has its pictures, if it is at most `reach` before it.
  nearest(row, reach) {
    for (let earlier = row; earlier >= row - reach; earlier--) if (this.at(earlier)) return earlier;
    return null;
  }

  // `rate` is in rows a second while playing, and otherwise 0.
  async fetch(row, rate) {
    const wanted = !this.#fetching && !this.#broken && this.#wanted(row, rate);
    if (!wanted) return;
    this.#fetching = true;
    const began = performance.now();
    try {
      this.#keep(await readPictures(this.listing, this.episode, { ...wanted, width: wantedWidth() }, this.signal));
    } catch (error) {
      this.#broken = true;
      if (!this.signal.aborted) this.failed(error);
    }
    if (rate && wanted.count > 1) this.#adapt((performance.now() - began) / 1000, (wanted.count * wanted.step) / rate, rate);
    this.#fetching = false;
    if (!this.signal.aborted) this.arrived();
  }

  #wanted(row, rate) {
    if (!rate) return !this.at(row) && { row };
    const step = Math.min(Math.max(this.step, Math.floor(rate / this.listing.fps)), MAX_STEP);
    let first = row;
    while (first < this.length && this.nearest(first, step - 1) !== null) if (++first > row + rate * AHEAD_SECONDS) return null;
    // With nothing in hand, a short block starts the picture sooner.
    const count = Math.ceil((rate * (first === row ? 0.4 : 1)) / step);
    return first < this.length && { row: first, step, count: Math.min(Math.max(count, 2), MAX_COUNT, Math.ceil((this.length - first) / step)) };
  }

  #adapt(took, lasts, rate) {
    const step = took > 0.9 * lasts ? this.step * 2 : took < 0.4 * lasts ? Math.ceil(this.step / 2) : this.step;
    this.step = Math.max(Math.min(step, Math.floor(rate / 2), MAX_STEP), 1);
  }

  #keep({ rows, cameras }) {
    rows.forEach((row, at) => this.#rows.set(row, cameras.map(({ jpegs, problem }) => ({ jpeg: jpegs[at], problem }))));
    for (const row of this.#rows.keys()) if (this.#rows.size > MAX_ROWS_KEPT) this.#rows.delete(row);
  }
}
