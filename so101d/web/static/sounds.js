// Plays a recording's cues, with the daemon's own tunes.
import { byId } from "./dom.js";

const KEY = "so101d-sounds";
const [LOUDNESS, FADE_SECONDS] = [0.3, 0.01];
// A cue that comes later than this would mislead.
const STALE_SECONDS = 2;
let audio;
let [heardAt, freeAt] = [0, 0];

export function connectSounds() {
  const box = byId("sounds");
  box.checked = localStorage.getItem(KEY) !== "off";
  box.onchange = () => localStorage.setItem(KEY, box.checked ? "on" : "off");
  // A browser lets a page make sound only after a tap or a key.
  for (const name of ["click", "keydown"]) addEventListener(name, () => box.checked && (audio ??= new AudioContext()).resume());
}

function play(tune) {
  freeAt = Math.max(freeAt, audio.currentTime);
  for (const [frequency, seconds] of tune) {
    const [note, volume] = [new OscillatorNode(audio, { frequency }), new GainNode(audio, { gain: 0 })];
    volume.gain.setValueAtTime(0, freeAt);
    const levels = [[LOUDNESS, FADE_SECONDS], [LOUDNESS, seconds - FADE_SECONDS], [0, seconds]];
    for (const [level, after] of levels) volume.gain.linearRampToValueAtTime(level, freeAt + after);
    note.connect(volume).connect(audio.destination);
    note.start(freeAt);
    note.stop((freeAt += seconds));
  }
}

export function playCues({ cues, stamp }, tunes) {
  for (const { name, at } of cues) {
    const due = at > heardAt && stamp - at < STALE_SECONDS;
    if (due && byId("sounds").checked && audio?.state === "running") play(tunes[name]);
  }
  heardAt = cues.at(-1)?.at ?? 0;
}
