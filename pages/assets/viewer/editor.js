// The tools that change a draft, and their part of the viewer's bars.

const BRUSH_MM = 8;
const BRUSH_SHARE = 1 / 30;
const SIZE_STEP = 1.25;
const HINTS = { slices: "Correct every few slices, then press Fill between.", picture: "Paint, or draw around the lesion with Redraw." };
const FILL_NEEDS = "Nothing was filled. First correct one lesion on two slices that lie apart, in this plane.";
const FILL_FITS = "Nothing was changed, since the slices between already fit your corrections.";

const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

class Editor {
  constructor(viewer, draft) {
    const { find, panels: [panel] } = viewer;
    Object.assign(this, { viewer, draft, panel, find, stroke: null, compared: null });
    draft.onChange = () => viewer.draw();
    draft.onSaved = (number) => this.say(`The outline is saved as version ${number}.`);
    const { unit, shape, encoding } = panel.series;
    const size = unit === "mm" ? BRUSH_MM : Math.ceil(BRUSH_SHARE * shape[2] * encoding.stride);
    Object.assign(find("[name=size]"), { max: 6 * size, value: size, oninput: () => viewer.draw() });
    find("[name=compared]").onchange = () => this.#compare();
    this.say();
  }

  say(words = this.panel.series.shape[0] > 1 ? HINTS.slices : HINTS.picture) {
    this.find(".said").textContent = words;
  }

  // In the view's columns.
  radiusOn({ plane }) {
    return this.find("[name=size]").valueAsNumber / 2 / Math.hypot(...this.panel.series.toMillimetres.map((row) => row[plane.axes[2]]));
  }

  resize(way) {
    const input = this.find("[name=size]");
    input.value = (way > 0 ? Math.ceil : Math.floor)(input.valueAsNumber * SIZE_STEP ** way);
  }

  // Like `trace`, it returns what to do as the drag goes on.
  paint(view, from, value) {
    if (!this.#begin(view)) return () => {};
    const { draft, stroke: { layout: { start, down, across } } } = this;
    const mark = (row, col) => {
      const at = start + row * down + col * across;
      draft.count += (value - draft.mask[at]) / INSIDE;
      draft.mask[at] = value;
    };
    const reach = (to) => {
      alongLine(from, to, this.radiusOn(view), view.frame, mark);
      from = to;
    };
    reach(from);
    return reach;
  }

  trace(view, from) {
    if (!this.#begin(view)) return () => {};
    const corners = (this.stroke.corners = [from]);
    return (to) => corners.push(to);
  }

  removeLesion(view, [x, y]) {
    const { mask } = this.draft;
    const voxel = view.toVoxel([view.slice, Math.floor(y), Math.floor(x)]);
    if (mask) {
      clearLesion(mask, this.panel.series.shape, voxel);
      this.say(this.draft.commit() ? "The lesion is removed from all slices." : "Click inside an outline to remove it.");
    }
    return () => {};
  }

  finish() {
    if (!this.stroke) return;
    const { view, position, corners } = this.stroke;
    this.stroke = null;
    if (corners) {
      const [section, shape] = [this.#cut(view, position), enclosed(corners, view.frame)];
      const old = piecesAt(section, (i) => shape[i], view.frame);
      this.#paste(view, position, section.map((value, i) => (value & ~old[i]) | shape[i]));
    }
    const key = [view.plane.axes[0], position];
    if (this.draft.commit([...this.draft.state.edited.filter((each) => !areEqual(each, key)), key])) this.say();
  }

  cancel() {
    if (this.stroke) this.draft.dropUncommitted();
    this.stroke = null;
  }

  clearSlice(view) {
    if (!this.#begin(view)) return;
    this.#paste(view, view.position, new Uint8Array(view.rows * view.cols));
    this.finish();
  }

  fill(view) {
    if (!this.draft.mask) return;
    const base = maskOf(this.draft.baseRuns, this.draft.length);
    const edited = this.editedAlong(view).map((position) => (
      { position, now: this.#cut(view, position), before: this.panel.volume.cut(base, view.plane, position) }
    ));
    const filled = filledBetween(edited, (position) => this.#cut(view, position), view.frame);
    filled.forEach((section, position) => this.#paste(view, position, section));
    const done = `Filled ${counted(filled.size, "slice")}. Scroll through them before you save.`;
    this.say(this.draft.commit() ? done : filled.size ? FILL_FITS : FILL_NEEDS);
  }

  editedAlong({ plane }) {
    const edited = this.draft.state?.edited ?? [];
    return edited.filter(([axis]) => axis === plane.axes[0]).map(([, position]) => position).sort((a, b) => a - b);
  }

  // The positions that the outline reaches. They are found once for each change, and not for each frame.
  markedAlong({ plane: { axes: [axis] } }) {
    const [{ runs }, { shape }] = [this.draft.state, this.panel.series];
    if (this.marked?.runs !== runs || this.marked.axis !== axis) {
      const [step, positions] = [[shape[1] * shape[2], shape[2], 1][axis], new Set()];
      for (let i = 0; i < runs.length; i += 2) {
        for (let at = Math.floor(runs[i] / step); at * step < runs[i + 1]; at++) positions.add(at % shape[axis]);
      }
      this.marked = { runs, axis, positions: [...positions] };
    }
    return this.marked.positions;
  }

  // Both can be undone.
  discard() {
    this.draft.replaceWith(this.draft.baseRuns);
  }

  adopt() {
    this.draft.replaceWith(this.compared.runs);
    this.find("[name=compared]").value = "";
    this.compared = null;
  }

  // The mask that stands in for the model's outline, if there is one to show.
  get shownMask() {
    return this.viewer.isEditing || this.draft.isChanged || this.draft.basedOn ? this.draft.mask : null;
  }

  get sizeWords() {
    const { count, isChanged, basedOn } = this.draft;
    const name = isChanged || this.stroke ? "Not saved" : basedOn ? `Version ${basedOn}` : "Model";
    return `${name}: ${this.#amount(count * this.panel.series.encoding.stride ** 2)}`;
  }

  draw() {
    const { draft, find, viewer: { isEditing } } = this;
    const enabled = { undo: draft.past?.length, redo: draft.future?.length, save: draft.isChanged, discard: draft.isChanged };
    for (const [action, isOn] of Object.entries(enabled)) find(`[data-action=${action}]`).ariaDisabled = String(!isOn);
    find(".saving").hidden = !isEditing && !draft.isChanged;
    find("[data-action=adopt]").hidden = !(isEditing && this.compared && draft.mask);
    find("[data-action=fill]").hidden = this.panel.series.shape[0] === 1;
    find(".size-words").textContent = `${find("[name=size]").value} ${this.panel.series.unit}`;
    find(".versions").hidden = !draft.latest && !draft.isChanged;
    find(".corrected").textContent = draft.isChanged ? "Your changes, not saved" : draft.version(draft.basedOn)?.words ?? "";
    find(".newer").hidden = !draft.isChanged || draft.basedOn >= draft.latest;
    if (draft.failed) this.say("The outline could not be loaded. Reload the page.");
    this.#listVersions();
  }

  #listVersions() {
    const { versions, modelVoxels } = this.draft.settings;
    const listed = [{ number: 0, words: "The model's outline", voxels: modelVoxels }, ...versions];
    const options = listed.map(({ number, words, voxels }) => new Option(`${words}: ${this.#amount(voxels)}`, number));
    const select = this.find("[name=compared]");
    const words = options.map(({ text }) => text).join();
    if (words === this.listed) return;
    this.listed = words;
    select.replaceChildren(new Option("No other version", ""), ...options);
    this.compared = null;
  }

  async #compare() {
    const { value } = this.find("[name=compared]");
    const runs = value ? await this.draft.runsOf(Number(value)).catch(() => void (this.draft.failed = true)) : null;
    if (value !== this.find("[name=compared]").value) return;
    this.compared = runs ? { runs, mask: maskOf(runs, this.draft.length) } : null;
    this.viewer.draw();
  }

  #amount(voxels) {
    const { each, name } = this.draft.settings.unit;
    if (!each) return counted(voxels, name);
    return `${(voxels * each).toFixed(name !== "ml" ? 0 : voxels * each < 1 ? 2 : 1)} ${name}`;
  }

  #begin(view) {
    if (!this.draft.mask) return false;
    this.viewer.find("[name=outline]").checked = true;
    this.stroke = { view, position: view.position, layout: this.panel.volume.layout(view.plane, view.position) };
    return true;
  }

  #cut({ plane }, position) {
    return this.panel.volume.cut(this.draft.mask, plane, position);
  }

  #paste({ plane }, position, section) {
    const { cols, start, down, across } = this.panel.volume.layout(plane, position);
    section.forEach((value, i) => (this.draft.mask[start + Math.floor(i / cols) * down + (i % cols) * across] = value));
  }
}
