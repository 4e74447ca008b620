// A scan's voxels and outline scores, fetched once and cut along any plane.

const SLAB_VOXELS = 2_000_000;

async function fetchBytes(url) {
  const response = await fetch(url);
  if (!response.ok) throw new Error(response.statusText);
  return response.arrayBuffer();
}

// Runs hold the start and the end of each stretch of marked voxels.
function maskOf(runs, length) {
  const mask = new Uint8Array(length);
  for (let i = 0; i < runs.length; i += 2) mask.fill(255, runs[i], runs[i + 1]);
  return mask;
}

function runsOf(mask) {
  const runs = [];
  for (let at = 0; (at = mask.indexOf(runs.length % 2 ? 0 : 255, at)) >= 0; ) runs.push(at);
  return runs.length % 2 ? [...runs, mask.length] : runs;
}

class Volume {
  constructor(series) {
    this.shape = series.shape;
    const [slices, rows, cols] = series.shape;
    this.strides = [rows * cols, cols, 1];
    this.voxels = new Uint16Array(slices * rows * cols);
    this.loaded = new Uint8Array(slices);
    this.scores = null;
    this.failed = false;
    this.onChange = () => {};
  }

  // The opening slice comes first, then slabs by their distance from it.
  async load(url, opening) {
    const slices = this.shape[0];
    const count = Math.ceil(SLAB_VOXELS / this.strides[0]);
    const starts = Array.from({ length: Math.ceil(slices / count) }, (_, i) => i * count);
    starts.sort((a, b) => Math.abs(a + count / 2 - opening) - Math.abs(b + count / 2 - opening));
    const slabs = [[opening, 1], ...(slices > 1 ? starts.map((first) => [first, count]) : [])];
    await this.#reporting(async () => {
      for (const [first, length] of slabs) {
        const bytes = await fetchBytes(`${url}/voxels/${first}/${length}`);
        this.voxels.set(new Uint16Array(bytes), first * this.strides[0]);
        this.loaded.fill(1, first, first + length);
        this.onChange();
      }
    });
  }

  async loadScores(url) {
    if (url === this.scoresUrl) return;
    Object.assign(this, { scoresUrl: url, scores: null });
    await this.#reporting(async () => {
      const scores = new Uint8Array(await fetchBytes(url));
      if (url !== this.scoresUrl) return;
      this.histogram = new Uint32Array(256);
      for (let i = 0; i < scores.length; i++) this.histogram[scores[i]]++;
      this.scores = scores;
    });
  }

  async #reporting(work) {
    await work().catch(() => (this.failed = true));
    this.onChange();
  }

  voxelsFrom(level) {
    return this.histogram.slice(Math.ceil(level)).reduce((sum, count) => sum + count, 0);
  }

  // `plane.axes` names the volume's axis behind the plane's slices, rows and columns.
  layout({ axes, flips }, position) {
    const [rows, cols] = [this.shape[axes[1]], this.shape[axes[2]]];
    const [down, across] = [1, 2].map((i) => this.strides[axes[i]] * (flips[i] ? -1 : 1));
    const start = position * this.strides[axes[0]]
      - (flips[1] ? (rows - 1) * down : 0) - (flips[2] ? (cols - 1) * across : 0);
    return { rows, cols, start, down, across };
  }

  cut(values, plane, position) {
    const { rows, cols, start, down, across } = this.layout(plane, position);
    const section = new values.constructor(rows * cols);
    for (let row = 0, i = 0; row < rows; row++) {
      for (let col = 0, at = start + row * down; col < cols; col++, at += across) section[i++] = values[at];
    }
    return section;
  }
}
