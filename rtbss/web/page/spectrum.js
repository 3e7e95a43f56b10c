// Turns each lane's audio into columns of a spectrogram. It runs here, so a page costs the server no sums.

export const ROWS = 160;
export const COLUMNS = 800;
export const HOP_S = 0.01;
const WINDOW_S = 0.032;
const TOP_HZ = 8000;
const KNEE_HZ = 900; // the rows are even in Hz below this, and in octaves above
const SILENCE = new Float32Array(ROWS);

/** How far up the picture a frequency is, from 0 to 1. */
export function height(hertz, sampleRate) {
  return Math.log1p(hertz / KNEE_HZ) / Math.log1p(Math.min(TOP_HZ, sampleRate / 2) / KNEE_HZ);
}

export class Analyser {
  #hop;
  #window;
  #recent;
  #fresh = 0;
  #real;
  #imaginary;
  #cosines;
  #sines;
  #reversed;
  #edges;

  constructor(sampleRate, lanes) {
    const length = Math.round(WINDOW_S * sampleRate);
    const size = 2 ** Math.ceil(Math.log2(Math.max(length, sampleRate / 16)));
    const table = (count, value) => Float32Array.from({ length: count }, (_, i) => value(i));
    this.#hop = Math.round(HOP_S * sampleRate);
    this.#window = table(length, (i) => Math.sin((Math.PI * i) / length) ** 2 / length);
    this.#recent = Array.from({ length: lanes }, () => new Float32Array(length));
    this.#real = new Float32Array(size);
    this.#imaginary = new Float32Array(size);
    this.#cosines = table(size / 2, (i) => Math.cos((2 * Math.PI * i) / size));
    this.#sines = table(size / 2, (i) => -Math.sin((2 * Math.PI * i) / size));
    this.#reversed = new Uint16Array(size);
    for (let i = 1; i < size; i++) this.#reversed[i] = (this.#reversed[i >> 1] >> 1) | (i & 1 ? size >> 1 : 0);
    const hertz = (row) => KNEE_HZ * Math.expm1(row / ROWS / height(KNEE_HZ * Math.expm1(1), sampleRate));
    this.#edges = table(ROWS + 1, (row) => Math.round((hertz(row) * size) / sampleRate));
  }

  /** Yields, for each hop that this audio completes, every lane's power in each row. */
  *columns(lanes) {
    for (let done = 0; done < lanes[0].length; ) {
      const count = Math.min(this.#hop - this.#fresh, lanes[0].length - done);
      this.#recent.forEach((recent, lane) => {
        recent.copyWithin(0, count).set(lanes[lane].subarray(done, done + count), recent.length - count);
      });
      done += count;
      this.#fresh = (this.#fresh + count) % this.#hop;
      if (this.#fresh === 0) yield this.#recent.map((recent) => this.#column(recent));
    }
  }

  #column(samples) {
    if (!samples.some(Boolean)) return SILENCE; // most outputs, most of the time
    const [real, imaginary] = [this.#real.fill(0), this.#imaginary.fill(0)];
    // Differences tilt the spectrum, so that a voice's weak top shows beside its strong bottom.
    for (let i = 1; i < samples.length; i++) {
      real[this.#reversed[i]] = (samples[i] - 0.85 * samples[i - 1]) * this.#window[i];
    }
    this.#transform(real, imaginary);
    return new Float32Array(ROWS).map((_, row) => {
      const first = this.#edges[row];
      const count = Math.max(1, this.#edges[row + 1] - first);
      let power = 0;
      for (let bin = first; bin < first + count; bin++) power += real[bin] ** 2 + imaginary[bin] ** 2;
      return power / count;
    });
  }

  /** A radix-2 FFT, in place, of input in bit-reversed order. */
  #transform(real, imaginary) {
    const size = real.length;
    for (let half = 1; half < size; half *= 2) {
      for (let k = 0; k < half; k++) {
        const cosine = this.#cosines[(k * size) / (2 * half)];
        const sine = this.#sines[(k * size) / (2 * half)];
        for (let a = k, b = k + half; a < size; a += 2 * half, b += 2 * half) {
          const x = real[b] * cosine - imaginary[b] * sine;
          const y = real[b] * sine + imaginary[b] * cosine;
          real[b] = real[a] - x;
          imaginary[b] = imaginary[a] - y;
          real[a] += x;
          imaginary[a] += y;
        }
      }
    }
  }
}
