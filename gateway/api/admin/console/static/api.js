const WAIT_MS = 15000;

export class Refused extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

async function request(path, query, options) {
  // Built from the origin, since fetch refuses a URL with the admin key in it.
  const url = new URL(`api/${path}?${new URLSearchParams(query)}`, location.origin + location.pathname);
  const response = await fetch(url, options);
  if (!response.ok) throw new Refused(response.status, (await response.json()).message);
  return response;
}

export const get = async (path, query) => (await request(path, query, { signal: AbortSignal.timeout(WAIT_MS) })).json();

/** Each line of the reply, as it comes. */
export async function* stream(path, query, body) {
  const reader = (await request(path, query, { method: "POST", body })).body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", piece; !(piece = await reader.read()).done; ) {
    const lines = (rest + piece.value).split("\n");
    rest = lines.pop();
    yield* lines.map((line) => JSON.parse(line));
  }
}
