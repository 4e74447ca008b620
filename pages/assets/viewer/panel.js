// One series: its views, its controls, and the voxel that all its planes pass through.

// What the reader did to each scan in this tab. It outlasts a viewer, which Open or a new answer replaces.
const READINGS = (window.candidscanReadings ??= new Map());

function button(label, onclick) {
  return Object.assign(document.createElement("button"), { textContent: label, onclick });
}

class Panel {
  constructor(viewer, series, volume) {
    const earlier = READINGS.get(series.scan);
    Object.assign(this, { viewer, series, volume, focus: series.opening, lesion: 0, views: [] });
    this.element = viewer.fromTemplate("panel");
    const find = (this.find = (selector) => this.element.querySelector(selector));
    Object.assign(find(".title"), { textContent: series.title, hidden: !series.title });

    const choices = series.planes.map((plane) => [plane.name, [plane]]);
    if (choices.length > 1) choices.push(["All three", series.planes]);
    this.planeButtons = choices.map(([name, planes], i) => button(name, () => this.showPlanes(planes, i)));
    find(".planes").append(...this.planeButtons);
    find(".planes").hidden = choices.length === 1;
    this.targets = [...series.lesions, ...series.doubtful.map(({ centre }) => centre)];
    const names = [...series.lesions.map((_, i) => `Lesion ${i + 1}`), ...series.doubtful.map((_, i) => `Doubtful ${i + 1}`)];
    find(".jumps").append(...names.map((name, i) => button(name, () => this.jumpTo(i))));
    find(".jumps").hidden = series.shape[0] === 1;
    this.named = series.named.map((outline, i) => this.#listNamed(outline, ...NAMED_STYLES[i]));
    find(".named").hidden = !this.named.length;
    Object.assign(find(".open-editor"), { hidden: !viewer.openEditor, onclick: () => viewer.openEditor(this) });
    [".back", ".forward"].forEach((name, i) => (find(name).onclick = () => this.views[0].show(this.views[0].slice + 2 * i - 1)));
    find("[name=slice]").oninput = ({ target }) => this.views[0].show(target.valueAsNumber);
    ["width", "level"].forEach((name, i) => {
      find(`[name=${name}]`).onchange = ({ target: { valueAsNumber: value } }) => {
        if (Number.isFinite(value) && (name === "level" || value > 0)) this.window[i] = value;
        viewer.draw();
      };
    });
    this.reset();
    if (earlier) Object.assign(this, { rulers: earlier.rulers, window: earlier.window });
    if (earlier?.rulers.flat().length) this.focus = earlier.focus;
    const chosen = earlier?.chosen in choices ? earlier.chosen : 0;
    this.showPlanes(choices[chosen][1], chosen);
  }

  #listNamed({ name, runs, centre }, colour, width) {
    const entry = this.viewer.fromTemplate("named");
    const [box, legend, jump] = ["input", "label span", "button"].map((selector) => entry.querySelector(selector));
    legend.textContent = centre ? name : `${name} (nothing marked)`;
    legend.style.borderBottom = `${Math.ceil(width)}px solid ${colour}`;
    box.onchange = () => this.viewer.draw();
    Object.assign(jump, { ariaLabel: `Go to ${name}`, hidden: !centre || this.series.shape[0] === 1, onclick: () => this.moveTo(centre) });
    this.find(".named").append(entry);
    return { mask: maskOf(runs, this.volume.voxels.length), colour, width, box };
  }

  reset() {
    const [black, white] = this.series.window;
    this.window = [white - black, (white + black) / 2];
    this.rulers = [[], [], []];
    this.views.forEach((view) => view.reset());
  }

  showPlanes(planes, chosen) {
    this.chosen = chosen;
    this.planeButtons.forEach((each, i) => each.setAttribute("aria-pressed", i === chosen));
    this.views = planes.map((plane) => new View(this, plane, this.viewer.fromTemplate("view")));
    this.views.forEach((view) => listen(view, this.viewer));
    this.find(".views").replaceChildren(...this.views.map((view) => view.element));

    const [main] = this.views;
    this.find(".track").hidden = main.slices === 1;
    this.find("[name=slice]").max = main.slices - 1;
    this.viewer.draw();
  }

  #tick(selector, slices) {
    const [track, shown] = [this.find(selector), `${slices} of ${this.views[0].slices}`];
    if (track.shown === shown) return;
    Object.assign(track, { shown }).replaceChildren(...slices.map((slice) => {
      const mark = document.createElement("i");
      mark.style.left = `${(100 * slice) / (this.views[0].slices - 1)}%`;
      return mark;
    }));
  }

  // Returns whether the slice shown had to stop short of the voxel.
  place(voxel) {
    this.focus = voxel.map((index, axis) => clamp(index, 0, this.series.shape[axis] - 1));
    const axis = this.views[0].plane.axes[0];
    return Math.abs(voxel[axis] - this.focus[axis]) > 1;
  }

  moveTo(voxel) {
    const before = this.focus;
    this.place(voxel);
    this.outOfRange = false;
    this.viewer.follow(this, before);
    this.viewer.draw();
  }

  jumpTo(lesion) {
    this.lesion = lesion;
    this.moveTo(this.targets[lesion]);
    for (const view of this.views.filter(({ zoom }) => zoom > 1)) {
      view.centre = view.fromVoxel(this.focus).slice(1).reverse();
    }
  }

  nextLesion() {
    if (this.targets.length) this.jumpTo((this.lesion + 1) % this.targets.length);
  }

  sizeWords(level) {
    const change = Math.round(100 * (this.volume.voxelsFrom(level) / this.volume.voxelsFrom(REPORTED_LEVEL) - 1));
    const size = `${this.series.shape[0] > 1 ? "Volume" : "Area"} ${change < 0 ? "" : "+"}${change}%`;
    return (level === REPORTED_LEVEL ? "" : `${size} at this threshold\n`) + `Outline: ${this.series.outlineName}`;
  }

  draw(settings) {
    READINGS.set(this.series.scan, { rulers: this.rulers, window: this.window, focus: this.focus, chosen: this.chosen });
    this.views.forEach((view) => view.draw(settings));
    const [main] = this.views;
    this.find("[name=slice]").value = main.slice;
    const { editor } = this.viewer;
    const asSlices = (positions) => positions.map((at) => (main.plane.flips[0] ? main.slices - 1 - at : at));
    this.#tick(".marks", editor?.shownMask ? asSlices(editor.markedAlong(main)) : main.plane.marked);
    this.#tick(".edited", asSlices(editor?.editedAlong(main) ?? []));
    ["width", "level"].forEach((name, i) => {
      const input = this.find(`[name=${name}]`);
      if (!input.matches(":focus")) input.value = Number(this.window[i].toPrecision(this.window[0] < 1000 ? 3 : 4));
    });
  }
}
