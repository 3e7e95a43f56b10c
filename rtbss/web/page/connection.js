// Talks to the server: one socket for audio and status, and requests for control.

const WRONG_TOKEN = "That token is not this server's.";
const RETRY_MS = 1000;
const SILENCE_MS = 4000; // statuses come several times a second, so this much silence is a dead link

export class Connection extends EventTarget {
  #socket;
  #timer;

  /** Keeps the token for this tab, and out of the address bar, where an audience would see it. */
  open(token) {
    if (token) sessionStorage.setItem("token", token);
    history.replaceState(null, "", location.pathname);
    this.#connect();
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
    // The number of lanes, a bit for each talker who is speaking, the start, then one lane after another.
    const [count, speaking] = [1 + new Int32Array(data, 8, 1)[0], 3];
    const samples = new Float32Array(data, 8 + 4 * count);
    const frames = samples.length / count;
    this.#emit("audio", {
      speaking,
      start: new DataView(data).getFloat64(0, true),
      lanes: Array.from({ length: count }, (_, lane) => samples.subarray(lane * frames, (lane + 1) * frames)),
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
