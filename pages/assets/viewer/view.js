// One plane of one series on a canvas.

const OUTLINE_COLOUR = "#ffb000";
// The bits of a study's outlines, and their colours: the whole abnormality, then the core.
const REGIONS = [[2, "#3ddc97"], [1, OUTLINE_COLOUR]];
// The colours and widths of named outlines. The first is the wider, so that both show where they run together.
const NAMED_STYLES = [[OUTLINE_COLOUR, 3.2], ["#2f9bff", 1.6]];
const CROSSHAIR_GAP_PX = 14;
const DOUBTFUL_COLOUR = "#f0f0f0";
const DOUBTFUL_MARGIN_PX = 6;
const RULER_COLOUR = "#56d0ff";
const MARK_COLOUR = "#ff8ad8";
const REPORTED_LEVEL = 127.5;

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const transformed = (matrix, point) => matrix.map((row) => row[3] + point.reduce((sum, v, i) => sum + v * row[i], 0));

class View {
  constructor(panel, plane, element) {
    Object.assign(this, { panel, plane, element, canvas: element.querySelector("canvas") });
    [this.slices, this.rows, this.cols] = plane.axes.map((axis) => panel.series.shape[axis]);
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

  show(slice) {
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
    const { canvas, plane, panel: { volume, series, views, viewer } } = this;
    const position = Math.round(this.panel.focus[plane.axes[0]]);
    const ready = plane.axes[0] === 0 ? volume.loaded[position] : !volume.loaded.includes(0);
    [canvas.width, canvas.height] = [canvas.clientWidth, canvas.clientHeight].map((px) => px * devicePixelRatio);
    const context = canvas.getContext("2d");
    context.scale(devicePixelRatio, devicePixelRatio);
    this.#write("place", volume.failed ? "The scan could not be loaded. Reload the page." : ready ? this.#place(position) : "Loading");
    if (!ready) return delete canvas.dataset.shown;

    this.#paint(context, volume.cut(volume.voxels, plane, position));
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
      this.#stroke(context, line(level), OUTLINE_COLOUR, 1.8);
    }
    const named = this.panel.named.filter(({ box }) => outline && box.checked);
    for (const { mask, colour, width } of named) {
      this.#stroke(context, contour(volume.cut(mask, plane, position), this.rows, this.cols, REPORTED_LEVEL), colour, width);
    }
    this.#write("size", outlined && !series.studyOutlines && this === views[0] ? this.panel.sizeWords(level) : "");
    if (views.length > 1 || (viewer.isLinked && viewer.link === "position")) this.#drawCrosshair(context);
    this.#drawDoubtful(context, outline ? series.doubtful : []);
    this.#drawRulers(context);
    this.#drawMarks(context);
    Object.assign(canvas.dataset, { shown: this.slice, outlined: Boolean(outlined) });
  }

  #paint(context, values) {
    const { low, step } = this.panel.series.encoding;
    const [width, level] = this.panel.window;
    const [gain, offset] = [(255 * step) / width, (255 * (low - level)) / width + 127.5];
    const data = this.pixels.data;
    for (let i = 0, j = 0; i < values.length; i++, j += 4) {
      data[j] = data[j + 1] = data[j + 2] = values[i] * gain + offset;
      data[j + 3] = 255;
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
    const paths = this.panel.viewer.marks.pathsOn(this);
    for (const { path, dashed } of paths) {
      context.setLineDash(dashed ? [5, 5] : []);
      this.#stroke(context, path, MARK_COLOUR, 2);
    }
    this.canvas.dataset.marks = paths.length;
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
