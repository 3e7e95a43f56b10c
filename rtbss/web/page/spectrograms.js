// Paints the scrolling spectrograms. The mixture's takes, at each point, the colours of the talkers heard there.

import { Analyser, COLUMNS, HOP_S, ROWS } from "./spectrum.js";

const RANGE_DB = 46;
// The brightest colour follows the room's loud moments, quickly up and slowly down, but not down to its hiss.
const PEAK = { least: 1e-8, rise: 1.1, fall: 0.997 }; // per column
const UNHEARD = { holders: [] };
const UNHEARD_ALPHA = 14;

export class Spectrograms {
  #canvases = new Map();
  #analyser;
  #history = new Array(COLUMNS).fill(UNHEARD);
  #unpainted = 0;
  #peak = PEAK.least;
  #colours;
  #highlight;
  #pausedAt = null;

  constructor(sampleRate, lanes) {
    this.#analyser = new Analyser(sampleRate, lanes);
  }

  /** A map from each talker to their canvas, with the mixture first. */
  paintOn(canvases) {
    if ([...canvases].every(([who, canvas]) => this.#canvases.get(who) === canvas) && canvases.size === this.#canvases.size) return;
    this.#canvases = canvases;
    for (const canvas of canvases.values()) Object.assign(canvas, { width: COLUMNS, height: ROWS });
    this.recolour();
  }

  recolour() {
    const channels = (element) => getComputedStyle(element).color.match(/\d+/g).map(Number);
    this.#colours = new Map([...this.#canvases].map(([who, canvas]) => [who, channels(canvas)]));
    this.#highlight = channels(document.body);
    this.#unpainted = COLUMNS;
  }

  /** The audio has stopped coming, so what comes next must not be joined to it. */
  pause() {
    this.#pausedAt ??= performance.now();
  }

  /** `holders` says whose each of the lanes is. */
  add(lanes, holders) {
    const pause = this.#pausedAt === null ? 0 : (performance.now() - this.#pausedAt) / 1000;
    this.#pausedAt = null;
    for (let n = Math.min(COLUMNS, pause / HOP_S); n > 0; n--) this.#push(UNHEARD);
    for (const powers of this.#analyser.columns(lanes)) {
      const loudest = Math.max(...powers[0]);
      this.#peak = Math.max(PEAK.least, loudest / 100, this.#peak * (loudest > this.#peak ? PEAK.rise : PEAK.fall));
      this.#push({ powers, holders, peak: this.#peak });
    }
  }

  paint() {
    const count = this.#unpainted;
    if (count === 0) return;
    const columns = this.#history.slice(-count);
    for (const [who, canvas] of this.#canvases) {
      const strip = new ImageData(count, ROWS);
      columns.forEach((column, x) => (column === UNHEARD ? this.#shade(strip, x) : this.#paintColumn(strip, x, column, who)));
      const context = canvas.getContext("2d");
      context.globalCompositeOperation = "copy";
      context.drawImage(canvas, -count, 0);
      context.putImageData(strip, COLUMNS - count, 0);
    }
    this.#unpainted = 0;
  }

  #push(column) {
    this.#history.push(column);
    this.#history.shift();
    this.#unpainted = Math.min(COLUMNS, this.#unpainted + 1);
  }

  /** Time that the page did not hear must not look like silence. */
  #shade({ data, width }, x) {
    const shade = [...this.#highlight, UNHEARD_ALPHA];
    for (let row = 0; row < ROWS; row++) data.set(shade, 4 * (row * width + x));
  }

  #paintColumn({ data, width }, x, { powers, holders, peak }, who) {
    const lane = holders.indexOf(who);
    for (let row = 0; lane >= 0 && row < ROWS; row++) {
      const strength = Math.min(1, 1 + (10 * Math.log10(powers[lane][row] / peak)) / RANGE_DB);
      if (!(strength > 0)) continue;
      const colour = lane === 0 ? this.#blend(powers, holders, row) : this.#colours.get(who);
      const glare = Math.max(0, strength - 0.65) * 2;
      const pixel = 4 * ((ROWS - 1 - row) * width + x);
      for (let c = 0; c < 3; c++) data[pixel + c] = colour[c] + glare * (this.#highlight[c] - colour[c]);
      data[pixel + 3] = 255 * (strength / 0.7) ** 1.6;
    }
  }

  #blend(powers, holders, row) {
    const colour = [0, 0, 0];
    let total = 0;
    for (let lane = 1; lane < powers.length; lane++) {
      const own = this.#colours.get(holders[lane]);
      if (!own) continue;
      total += powers[lane][row];
      for (let c = 0; c < 3; c++) colour[c] += powers[lane][row] * own[c];
    }
    return total > 0 ? colour.map((sum) => sum / total) : this.#colours.get(holders[0]);
  }
}
