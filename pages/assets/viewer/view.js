// One plane of one series on a canvas.

const OUTLINE_COLOUR = "#ffb000";
// The bits of a study's outlines, and their colours: the whole abnormality, then the core.
const REGIONS = [[2, "#3ddc97"], [1, OUTLINE_COLOUR]];
const COMPARED_COLOUR = "#2f9bff";
// The colours and widths of named outlines. The first is the wider, so that both show where they run together.
const NAMED_STYLES = [[OUTLINE_COLOUR, 3.2], [COMPARED_COLOUR, 1.6]];
const CROSSHAIR_GAP_PX = 14;
const DOUBTFUL_COLOUR = "#f0f0f0";
const DOUBTFUL_MARGIN_PX = 6;
const RULER_COLOUR = "#56d0ff";
const MARK_COLOUR = "#ff8ad8";
const CURSOR_PX = 7;
const REPORTED_LEVEL = 127.5;

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const transformed = (matrix, point) => matrix.map((row) => row[3] + point.reduce((sum, v, i) => sum + v * row[i], 0));

class View {
  constructor(panel, plane, element) {
    Object.assign(this, { panel, plane, element, canvas: element.querySelector("canvas") });
    [this.slices, this.rows, this.cols] = plane.axes.map((axis) => panel.series.shape[axis]);
    this.frame = { rows: this.rows, cols: this.cols, aspect: plane.aspect };
    this.picture = new OffscreenCanvas(this.cols, this.rows);
    this.pixels = new ImageData(this.cols, this.rows);
    ["top", "right", "bottom", "left"].forEach((edge, i) => this.#write(edge, plane.letters[i]));
    this.reset();
  }

  reset() {
    const [top, bottom, left, right] = this.plane.area;
    Object.assign(this, { zoom: 1, centre: [(left + right) / 2, (top + bottom) / 2] });
  }

  // A view lasts only until the plane is changed, so its panel holds them.
  get rulers() {
    return this.panel.rulers[this.plane.axes[0]];
  }

  // Between the volume's (slice, row, column) and this plane's own.
  fromVoxel(voxel) {
    const { axes, flips } = this.plane;
    return axes.map((axis, i) => (flips[i] ? this.panel.series.shape[axis] - 1 - voxel[axis] : voxel[axis]));
  }

  toVoxel(point) {
    const voxel = [];
    this.plane.axes.forEach((axis, i) => {
      voxel[axis] = this.plane.flips[i] ? this.panel.series.shape[axis] - 1 - point[i] : point[i];
    });
    return voxel;
  }

  get slice() {
    return Math.round(this.fromVoxel(this.panel.focus)[0]);
  }

  // The slice's index on the volume's own axis.
  get position() {
    return Math.round(this.panel.focus[this.plane.axes[0]]);
  }

  circle([x, y], radius) {
    const path = new Path2D();
    path.ellipse(x, y, radius, radius / this.plane.aspect, 0, 0, 2 * Math.PI);
    return path;
  }

  show(slice) {
    const { editor, press } = this.panel.viewer;
    if (editor?.stroke) press.release(); // or it would go on, unseen, on the slice that is left
    const [, row, col] = this.fromVoxel(this.panel.focus);
    this.panel.moveTo(this.toVoxel([slice, row, col]));
  }

  get toScreen() {
    const [top, bottom, left, right] = this.plane.area;
    const { clientWidth: width, clientHeight: height } = this.canvas;
    const scale = this.zoom * Math.min(width / (right - left), height / ((bottom - top) * this.plane.aspect));
    return new DOMMatrix().translate(width / 2, height / 2).scale(scale, scale * this.plane.aspect)
      .translate(-this.centre[0], -this.centre[1]);
  }

  pointAt(event) {
    const { left, top } = this.canvas.getBoundingClientRect();
    const { x, y } = this.toScreen.inverse().transformPoint({ x: event.clientX - left, y: event.clientY - top });
    return [x, y];
  }

  zoomBy(factor, [x, y] = this.centre) {
    const zoom = clamp(this.zoom * factor, 0.5, 30);
    const kept = this.zoom / zoom;
    this.centre = [x + (this.centre[0] - x) * kept, y + (this.centre[1] - y) * kept];
    this.zoom = zoom;
  }

  draw({ outline, level }) {
    const { canvas, plane, position, panel: { volume, series, views, viewer } } = this;
    const ready = plane.axes[0] === 0 ? volume.loaded[position] : !volume.loaded.includes(0);
    [canvas.width, canvas.height] = [canvas.clientWidth, canvas.clientHeight].map((px) => px * devicePixelRatio);
    const context = canvas.getContext("2d");
    context.scale(devicePixelRatio, devicePixelRatio);
    this.#write("place", volume.failed ? "The scan could not be loaded. Reload the page." : ready ? this.#place(position) : "Loading");
    if (!ready) return delete canvas.dataset.shown;

    const corrected = outline && viewer.editor?.shownMask;
    this.#paint(context, volume.cut(volume.voxels, plane, position), corrected && viewer.isEditing && volume.cut(corrected, plane, position));
    const outlined = outline && series.lesions.length > 0 && volume.scores;
    if (outlined && series.studyOutlines) {
      const bits = volume.cut(volume.scores, plane, position);
      for (const [bit, colour] of REGIONS) {
        const inside = bits.map((value) => (value & bit ? 255 : 0));
        this.#stroke(context, contour(inside, this.rows, this.cols, REPORTED_LEVEL), colour, 1.6);
      }
    } else if (outlined) {
      const scores = volume.cut(volume.scores, plane, position);
      const line = (at) => contour(scores, this.rows, this.cols, at);
      if (level !== REPORTED_LEVEL) this.#stroke(context, line(REPORTED_LEVEL), "#ffffffb0", 1);
      this.#stroke(context, line(level), OUTLINE_COLOUR, corrected ? 1 : 1.8);
    }
    const masks = [
      ...this.panel.named.filter(({ box }) => box.checked),
      { mask: corrected, colour: MARK_COLOUR, width: 2 },
      { mask: viewer.editor?.compared?.mask, colour: COMPARED_COLOUR, width: 1.6 },
    ];
    for (const { mask, colour, width } of masks.filter(({ mask }) => outline && mask)) {
      this.#stroke(context, contour(volume.cut(mask, plane, position), this.rows, this.cols, REPORTED_LEVEL), colour, width);
    }
    this.#write("size", outlined && !series.studyOutlines && this === views[0] ? this.panel.sizeWords(level) : "");
    this.#write("drawn", corrected && this === views[0] ? viewer.editor.sizeWords : "");
    if (views.length > 1 || (viewer.isLinked && viewer.link === "position")) this.#drawCrosshair(context);
    this.#drawDoubtful(context, outline ? series.doubtful : []);
    this.#drawRulers(context);
    this.#drawMarks(context);
    if (this.cursor) this.#drawCursor(context);
    Object.assign(canvas.dataset, { shown: this.slice, outlined: Boolean(outlined) });
  }

  // The pixels of `tinted` lose some green, which turns them pink and keeps their texture.
  #paint(context, values, tinted) {
    const { low, step } = this.panel.series.encoding;
    const [width, level] = this.panel.window;
    const [gain, offset] = [(255 * step) / width, (255 * (low - level)) / width + 127.5];
    const data = this.pixels.data;
    for (let i = 0, j = 0; i < values.length; i++, j += 4) {
      data[j] = data[j + 1] = data[j + 2] = values[i] * gain + offset;
      data[j + 3] = 255;
      if (tinted && tinted[i]) [data[j], data[j + 1], data[j + 2]] = [data[j] + 22, data[j] * 0.85, data[j] + 14];
    }
    this.picture.getContext("2d").putImageData(this.pixels, 0, 0);
    const { a, d, e, f } = this.toScreen;
    context.drawImage(this.picture, e, f, a * this.cols, d * this.rows);
  }

  #stroke(context, path, colour, width) {
    const onScreen = new Path2D();
    onScreen.addPath(path, this.toScreen);
    Object.assign(context, { strokeStyle: colour, lineWidth: width, lineCap: "round" });
    context.stroke(onScreen);
  }

  #drawCrosshair(context) {
    const [, y, x] = this.fromVoxel(this.panel.focus).map((index) => index + 0.5);
    const [dx, dy] = [this.toScreen.a, this.toScreen.d].map((scale) => CROSSHAIR_GAP_PX / scale);
    const lines = `M${x} 0V${y - dy}M${x} ${y + dy}V${this.rows}M0 ${y}H${x - dx}M${x + dx} ${y}H${this.cols}`;
    this.#stroke(context, new Path2D(lines), "#56d0ff77", 1);
    this.canvas.dataset.crosshair = [x, y].map(Math.floor);
  }

  // A doubtful mark has no outline. Its box keeps clear of it, so that it hides nothing.
  #drawDoubtful(context, marks) {
    const [dx, dy] = [this.toScreen.a, this.toScreen.d].map((scale) => DOUBTFUL_MARGIN_PX / scale);
    const boxes = marks.map(({ first, last }) => {
      const [one, other] = [first, last].map((voxel) => this.fromVoxel(voxel));
      return one.map((index, axis) => [Math.min(index, other[axis]), Math.max(index, other[axis]) + 1]);
    }).filter(([[from, to]]) => from <= this.slice && this.slice < to);
    context.setLineDash([4, 5]);
    for (const [, [top, bottom], [left, right]] of boxes) {
      this.#stroke(context, new Path2D(`M${left - dx} ${top - dy}H${right + dx}V${bottom + dy}H${left - dx}Z`), DOUBTFUL_COLOUR, 1.4);
    }
    context.setLineDash([]);
    this.canvas.dataset.doubtful = boxes.length;
  }

  #drawMarks(context) {
    const { marks, editor } = this.panel.viewer;
    const [ring, stroke] = [marks.ringOn(this), editor?.stroke];
    if (ring) this.#stroke(context, ring, MARK_COLOUR, 2);
    if (stroke?.corners && stroke.view === this) this.#stroke(context, new Path2D(`M${stroke.corners.join("L")}`), "white", 1.5);
    this.canvas.dataset.marks = Number(Boolean(ring));
  }

  #drawCursor(context) {
    const { viewer } = this.panel;
    const [[x, y], { a, d }] = [this.cursor, this.toScreen];
    const cross = new Path2D(`M${x - CURSOR_PX / a} ${y}h${(2 * CURSOR_PX) / a}M${x} ${y - CURSOR_PX / d}v${(2 * CURSOR_PX) / d}`);
    const path = PAINTING.includes(viewer.tool) ? this.circle(this.cursor, viewer.editor.radiusOn(this)) : cross;
    this.#stroke(context, path, "black", 3);
    this.#stroke(context, path, viewer.press ? RULER_COLOUR : "white", 1.2);
  }

  #drawRulers(context) {
    const lengths = this.rulers.filter(({ slice }) => slice === this.slice).map(({ from, to }) => {
      this.#stroke(context, new Path2D(`M${from}L${to}`), RULER_COLOUR, 1.5);
      const words = this.#length(from, to);
      const { x, y } = this.toScreen.transformPoint({ x: to[0], y: to[1] });
      Object.assign(context, { font: "13px sans-serif", fillStyle: RULER_COLOUR, strokeStyle: "black", lineWidth: 3 });
      context.strokeText(words, x + 6, y - 6);
      context.fillText(words, x + 6, y - 6);
      return words;
    });
    this.#write("measured", lengths.join("\n"));
  }

  #length(from, to) {
    const { toMillimetres, unit } = this.panel.series;
    const [a, b] = [from, to].map(([x, y]) => transformed(toMillimetres, this.toVoxel([0, y, x])));
    return `${Math.hypot(...a.map((value, i) => value - b[i])).toFixed(unit === "mm" ? 1 : 0)} ${unit}`;
  }

  #place(position) {
    const lines = this.slices > 1 ? [`Slice ${this.slice + 1} of ${this.slices}`] : [];
    const number = this.panel.series.imageNumbers?.[position];
    if (this.plane.axes[0] !== 0) lines.push("Reformatted");
    else if (number != null) lines.push(`Image ${number}`);
    if (this.panel.outOfRange) lines.push("Beyond this series");
    return lines.join("\n");
  }

  #write(name, text) {
    const element = this.element.querySelector(`.${name}`);
    if (element.textContent !== (text ?? "")) element.textContent = text ?? "";
  }
}
