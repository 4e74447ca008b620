// Shapes on one slice. A section holds a byte for each pixel, row by row, and is 255 inside.

const INSIDE = 255;
// How far an edge must be moved for a fill to begin to follow it, and to follow it wholly.
const [HARDLY_MOVED_PX, MOVED_PX] = [1, 4];

// Calls `mark(row, col)` for each pixel whose centre lies within `radius` columns of a line.
function alongLine([x0, y0], [x1, y1], radius, { rows, cols, aspect }, mark) {
  const [dx, dy] = [x1 - x0, (y1 - y0) * aspect];
  const span = (a, b, reach, count) => [Math.max(Math.floor(Math.min(a, b) - reach), 0), Math.min(Math.max(a, b) + reach, count - 1)];
  const [[top, bottom], [left, right]] = [span(y0, y1, radius / aspect, rows), span(x0, x1, radius, cols)];
  for (let row = top; row <= bottom; row++) {
    for (let col = left; col <= right; col++) {
      const [x, y] = [col + 0.5 - x0, (row + 0.5 - y0) * aspect];
      const share = clamp((x * dx + y * dy) / (dx * dx + dy * dy || 1), 0, 1);
      const isUnderPointer = row === Math.floor(y1) && col === Math.floor(x1);
      if (isUnderPointer || Math.hypot(x - share * dx, y - share * dy) <= radius) mark(row, col);
    }
  }
}

// The pixels whose centres a closed line goes around, once or more.
function enclosed(corners, { rows, cols }) {
  const section = new Uint8Array(rows * cols);
  for (let row = 0; row < rows; row++) {
    const crossings = corners.flatMap(([x0, y0], i) => {
      const [[x1, y1], y] = [corners[(i + 1) % corners.length], row + 0.5];
      return y0 <= y === y1 <= y ? [] : [[x0 + ((y - y0) / (y1 - y0)) * (x1 - x0), Math.sign(y1 - y0)]];
    }).sort(([a], [b]) => a - b);
    const at = (i) => row * cols + clamp(Math.round(crossings[i][0]), 0, cols);
    for (let i = 0, turns = 0; i < crossings.length - 1; i++) {
      if ((turns += crossings[i][1])) section.fill(INSIDE, at(i), at(i + 1));
    }
  }
  return section;
}

// The connected pieces of a section that hold a pixel for which `isSeed(index)` is true.
function piecesAt(section, isSeed, { cols }) {
  const [found, waiting] = [new Uint8Array(section.length), []];
  const reach = (i) => section[i] && !found[i] && (found[i] = INSIDE) && waiting.push(i);
  for (let i = 0; i < section.length; i++) if (section[i] && isSeed(i)) reach(i);
  while (waiting.length) {
    const i = waiting.pop();
    const sides = [i, ...(i % cols ? [i - 1] : []), ...((i + 1) % cols ? [i + 1] : [])];
    for (const side of sides) [side - cols, side, side + cols].forEach(reach);
  }
  return found;
}

// How far each pixel lies outside a shape's edge, in columns, and so negative inside. Two chamfer passes.
// Null for an empty section.
function signedDistances(section, { rows, cols, aspect }) {
  if (!section.includes(INSIDE)) return null;
  const diagonal = Math.hypot(1, aspect);
  const distances = new Float32Array(section.length).fill(rows * aspect + cols);
  const step = (i, j, length) => {
    if (j < 0 || j >= section.length) return;
    distances[i] = Math.min(distances[i], section[i] === section[j] ? distances[j] + length : length / 2);
  };
  for (const way of [-1, 1]) {
    for (let n = 0; n < section.length; n++) {
      const i = way < 0 ? n : section.length - 1 - n;
      step(i, i + way * cols, aspect);
      if (n % cols > 0) step(i, i + way, 1);
      if (n % cols > 0) step(i, i + way * (cols + 1), diagonal);
      if (n % cols < cols - 1) step(i, i + way * (cols - 1), diagonal);
    }
  }
  return distances.map((distance, i) => (section[i] ? -distance : distance));
}

// Returns a function that gives the signed distances at a share of the way from one shape to the other
// (Raya and Udupa, 1990). Towards an empty section, a shape shrinks to its middle.
function blend(first, last, length) {
  const known = first ?? last ?? new Float32Array(length);
  const depth = known.reduce((deepest, distance) => Math.max(deepest, -distance), 0);
  const [from, to] = [first, last].map((field) => field ?? known.map((distance) => distance + depth));
  return (share) => from.map((distance, i) => distance + share * (to[i] - distance));
}

// Returns the new sections between edited ones, by position. `edited` lists { position, now, before } in order.
// Each lesion is filled between the slices on which it was changed itself, and other lesions stay. So does an
// edge that was hardly moved on those slices: a good outline follows a lesion better than an interpolation does.
function filledBetween(edited, sectionAt, frame) {
  const filled = new Map();
  const shadow = new Uint8Array(frame.rows * frame.cols).map((_, i) => (edited.some(({ now, before }) => now[i] | before[i]) ? INSIDE : 0));
  for (let seed; (seed = shadow.indexOf(INSIDE)) >= 0; ) {
    const lesion = piecesAt(shadow, (i) => i === seed, frame);
    lesion.forEach((value, i) => (shadow[i] &= ~value));
    const ends = edited.filter(({ now, before }) => lesion.some((value, i) => value & (now[i] ^ before[i]))).map((slice) => {
      const [now, before] = [slice.now, slice.before].map((section) => signedDistances(section.map((value, i) => value & lesion[i]), frame));
      return { position: slice.position, now, movedAt: (i) => (now && before ? Math.abs(now[i] - before[i]) : Infinity) };
    });
    for (const [n, last] of ends.slice(1).entries()) {
      const first = ends[n];
      const distancesAt = blend(first.now, last.now, lesion.length);
      for (let position = first.position + 1; position < last.position; position++) {
        const share = (position - first.position) / (last.position - first.position);
        const section = filled.get(position) ?? sectionAt(position);
        const [old, between] = [piecesAt(section, (i) => lesion[i], frame), distancesAt(share)];
        const present = signedDistances(old, frame) ?? between;
        filled.set(position, section.map((value, i) => {
          const moved = (1 - share) * first.movedAt(i) + share * last.movedAt(i);
          const weight = clamp((moved - HARDLY_MOVED_PX) / (MOVED_PX - HARDLY_MOVED_PX), 0, 1);
          return weight * between[i] + (1 - weight) * present[i] < 0 ? INSIDE : value & ~old[i];
        }));
      }
    }
  }
  return filled;
}

// Clears all that touches a voxel of a whole mask, also by a corner.
function clearLesion(mask, [slices, rows, cols], voxel) {
  const waiting = [];
  const clear = (slice, row, col) => {
    const at = (slice * rows + row) * cols + col;
    if (slice < 0 || slice >= slices || row < 0 || row >= rows || col < 0 || col >= cols || !mask[at]) return;
    mask[at] = 0;
    waiting.push([slice, row, col]);
  };
  clear(...voxel);
  while (waiting.length) {
    const [slice, row, col] = waiting.pop();
    for (let n = 0; n < 27; n++) clear(slice + Math.floor(n / 9) - 1, row + (Math.floor(n / 3) % 3) - 1, col + (n % 3) - 1);
  }
}
