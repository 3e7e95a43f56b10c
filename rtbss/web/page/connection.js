// Talks to the server: one socket for audio and status, and requests for control.

const WRONG_TOKEN = "That token is not this server's.";
const RETRY_MS = 1000;
const SILENCE_MS = 4000; // statuses come several times a second, so this much silence is a dead link

const tokenIn = (link) => new URLSearchParams(link.match(/[?#&](token=[^#&\s]*)/)?.[1]).get("token");

export class Connection extends EventTarget {
  #socket;
  #timer;

  /** Opens the page's own address, which holds a token the first time. */
  follow(address) {
    if (tokenIn(address) === null) this.#connect();
    else this.open(address);
  }

  /** Takes a token or a whole link. Keeps it for this tab, and out of the address bar, where an audience would see it. */
  open(given) {
    const token = (tokenIn(given) ?? given).trim();
    if (token) sessionStorage.setItem("token", token);
    history.replaceState(null, "", location.pathname);
    if (this.#token) this.#connect();
    else this.#emit("locked", "That link holds no token.");
  }

  /** Rejects with the server's own words. */
  async ask(action, body) {
    const reply = await fetch(`api/${action}`, {
      method: body ? "POST" : "GET",
      headers: { Authorization: `Bearer ${this.#token}`, "Content-Type": "application/json" },
      body: JSON.stringify(body),
      signal: body ? null : AbortSignal.timeout(SILENCE_MS),
    });
    const answer = await reply.json();
    if (!reply.ok) throw Object.assign(new Error(answer.error), { status: reply.status });
    return answer;
  }

  get #token() {
    return sessionStorage.getItem("token") ?? "";
  }

  async #connect() {
    this.#hangUp();
    if (!this.#token) return this.#emit("locked", "");
    if (!/^[!-~]+$/.test(this.#token)) return this.#emit("locked", WRONG_TOKEN);
    try {
      // A refused socket does not say why, so ask first.
      const { listeners, max_listeners } = await this.ask("status");
      if (listeners >= max_listeners) return this.#retry("too many listeners");
    } catch (error) {
      return error.status === 401 ? this.#emit("locked", WRONG_TOKEN) : this.#retry();
    }
    this.#hangUp();
    const address = new URL(`api/live?token=${encodeURIComponent(this.#token)}`, location.href);
    address.protocol = address.protocol.replace("http", "ws");
    this.#socket = Object.assign(new WebSocket(address), {
      binaryType: "arraybuffer",
      onmessage: ({ data }) => this.#receive(data),
      onclose: () => this.#retry(),
    });
    this.#expectMore();
  }

  #receive(data) {
    this.#expectMore();
    if (typeof data === "string") return this.#emit("status", JSON.parse(data));
    // The start, the number of outputs, who is on each (-1: nobody), then the mixture and each output.
    const [outputs] = new Int32Array(data, 8, 1);
    const samples = new Float32Array(data, 12 + 4 * outputs);
    const frames = samples.length / (1 + outputs);
    this.#emit("audio", {
      start: new Float64Array(data, 0, 1)[0],
      holders: [...new Int32Array(data, 12, outputs)],
      lanes: Array.from({ length: 1 + outputs }, (_, lane) => samples.subarray(lane * frames, (lane + 1) * frames)),
    });
  }

  #expectMore() {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#retry(), SILENCE_MS);
  }

  #retry(why = "reconnecting") {
    this.#hangUp();
    this.#timer = setTimeout(() => this.#connect(), RETRY_MS);
    this.#emit("lost", why);
  }

  #hangUp() {
    clearTimeout(this.#timer);
    if (this.#socket) Object.assign(this.#socket, { onmessage: null, onclose: null }).close();
  }

  #emit(type, detail) {
    this.dispatchEvent(new CustomEvent(type, { detail }));
  }
}
