// A dataset on the server. Requests about an episode name the version of the list that is on screen.
import { Refusal, pause, request } from "../api.js";

const READ_MS = 30_000;
const EDIT_MS = 120_000;
const BUSY = 429;
export const STALE = 412;
export const link = new EventTarget();

const limited = (signal) => AbortSignal.any([signal, AbortSignal.timeout(READ_MS)]);
const report = (state) => link.dispatchEvent(new CustomEvent("change", { detail: state }));

// Tries until there is an answer, or until `signal` says that it is no longer wanted.
export async function read(path, signal = new AbortController().signal) {
  for (;;) {
    try {
      const answer = await request(path, { signal: limited(signal) });
      report("live");
      return answer;
    } catch (error) {
      signal.throwIfAborted();
      if (!(error instanceof Refusal)) report("lost");
      else if (error.status !== BUSY) throw error;
    }
    await pause();
  }
}

const query = (fields) => new URLSearchParams(fields).toString();

export const readListing = async (name, quick, signal) => ({ name, ...(await read(`episodes?${query({ dataset: name, quick })}`, signal)) });

const pathOf = ({ name, version }, episode, part, fields) =>
  `episodes/${episode}${part}?${query({ dataset: name, version, ...fields })}`;

export const readEpisode = (listing, episode, signal) => read(pathOf(listing, episode, ""), signal);
export const readPictures = (listing, episode, fields, signal) => read(pathOf(listing, episode, "/pictures", fields), signal);

// Sent once: what a lost connection held up must not happen later, when nobody expects it.
export const sendEdit = (listing, episode, edit, fields) =>
  request(pathOf(listing, episode, `/${edit}`, fields), { method: "POST", signal: AbortSignal.timeout(EDIT_MS) });
export const checkVersion = (listing, episode, signal) => request(pathOf(listing, episode, ""), { signal: limited(signal) });
