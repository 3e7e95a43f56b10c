// What acts on the server, and so on every output and listener.

import { byId, setText, showEach } from "./dom.js";

const TOAST_MS = 5000;
const USES = {
  room: "voices in a room",
  "block-jd": "a mixer’s crosstalk",
  newton: "crosstalk, quick to adapt",
  gradient: "crosstalk, a baseline",
  tfd: "crosstalk of steady sounds",
};

export class Controls {
  #connection;
  #method;
  #pending = new Set();
  #toastTimer;

  constructor(connection) {
    this.#connection = connection;
    // Choosing only describes a method: an arrow key must not throw away what was learned.
    byId("method").onchange = () => this.#describe();
    byId("switch").onclick = () => {
      const method = byId("method").value;
      this.#toast(`Starting ${method}…`);
      this.act("method", { method }, `Switched to ${method}`);
    };
    byId("freeze").onchange = ({ target }) => this.act("freeze", { frozen: target.checked });
    byId("reset").onclick = () => this.act("reset", {}, "Forgot what was learned");
    byId("again").onclick = () => this.act("replay", {});
    byId("unmute").onclick = () => this.act("mute", { muted: false });
  }

  show({ method, methods, frozen }, enabled) {
    byId("separator").disabled = !enabled;
    showEach(byId("method"), methods, () => new Option(), (option, name) => {
      option.value = name;
      setText(option, `${name}: ${USES[name] ?? "a plug-in"}`);
    });
    if (method !== this.#method) byId("method").value = this.#method = method;
    if (!this.#pending.has("freeze")) byId("freeze").checked = frozen;
    this.#describe();
  }

  async act(action, body, done = "") {
    this.#pending.add(action);
    const message = await this.#connection.ask(action, body).then(
      () => done,
      (error) => (error.status ? error.message : "The server did not answer"),
    );
    this.#pending.delete(action);
    this.#toast(message);
    this.#toastTimer = setTimeout(() => this.#toast(""), TOAST_MS);
  }

  #describe() {
    const method = byId("method").value;
    const isOther = method !== this.#method;
    const notes = [
      method !== "room" && method in USES && "It cannot separate voices in a room.",
      isOther && "Switching forgets what was learned.",
    ];
    setText(byId("method-note"), notes.filter(Boolean).join(" "));
    byId("switch").hidden = !isOther;
  }

  #toast(message) {
    clearTimeout(this.#toastTimer);
    setText(byId("toast"), message);
  }
}
