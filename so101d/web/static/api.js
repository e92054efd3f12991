const TOKEN_KEY = "so101d-token";
const SILENCE_MS = 5000;
const RECONNECT_MS = 1000;

export const hasToken = () => localStorage.getItem(TOKEN_KEY) !== null;
export const keepToken = (token) => localStorage.setItem(TOKEN_KEY, token);

export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export async function request(path, options = {}) {
  const headers = hasToken() ? { Authorization: `Bearer ${localStorage.getItem(TOKEN_KEY)}` } : {};
  const response = await fetch(`api/v1/${path}`, { ...options, headers });
  const answer = await response.json();
  if (!response.ok) throw new Refusal(response.status, answer.error);
  return answer;
}

export const post = (path, query, body, signal) =>
  request(`${path}?${new URLSearchParams(query)}`, { method: "POST", body: JSON.stringify(body), signal });

// With the stamp of the status on screen, a command that the network holds up cannot undo a later stop.
export const command = (name, stamp, body = {}, signal = null, query = {}) =>
  post(`commands/${name}`, { stamp, ...query }, body, signal);

// Gives each message to `take`, and only then asks for the next. Ends when the stream does,
// with the event that closed it, if there was one.
export function follow(path, take) {
  const url = new URL(`api/v1/${path}`, location.href);
  url.protocol = url.protocol.replace("http", "ws");
  const token = hasToken() ? [`bearer.${encodeURIComponent(localStorage.getItem(TOKEN_KEY))}`] : [];
  const socket = new WebSocket(url, ["so101d.v1", ...token]);
  return new Promise((ended) => {
    const end = (event) => {
      socket.onmessage = socket.onclose = null;
      socket.close();
      ended(event);
    };
    let timer = setTimeout(end, SILENCE_MS);
    socket.onclose = end;
    socket.onmessage = async ({ data }) => {
      clearTimeout(timer);
      timer = setTimeout(end, SILENCE_MS);
      if ((await take(data)) === false) end();
      else socket.send("next");
    };
  });
}

export const pause = (ms = RECONNECT_MS) => new Promise((done) => setTimeout(done, ms));
