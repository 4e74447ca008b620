// The toolbar, and the link between series. Streamlit's entry point is near the end.

const LINK_WORDS = {
  position: "Linked by position in the patient",
  step: "Scroll together (the scans are not aligned)",
};

class Viewer {
  constructor(root, data, volumes, marks) {
    Object.assign(this, { root, marks, link: data.link, tool: "window" });
    const find = (this.find = (selector) => root.querySelector(selector));
    this.panels = data.series.map((series, i) => new Panel(this, series, volumes[i]));
    find(".panels").replaceChildren(...this.panels.map((panel) => panel.element));
    const [hasLesions, hasDoubtful] = ["lesions", "doubtful"].map((kind) => data.series.some((series) => series[kind].length));
    find(".outlining").hidden = !hasLesions && !hasDoubtful;
    find(".doubtful").hidden = !hasDoubtful;
    // A study's outlines are settled by its series together, so no threshold can redraw them.
    const isStudy = data.series.some((series) => series.studyOutlines);
    find(".threshold").hidden = find(".legend").hidden = isStudy || !hasLesions;
    find(".regions").hidden = !isStudy || !hasLesions;
    find(".marking").hidden = true;
    find(".linking").hidden = !data.link;
    find(".linking span").textContent = LINK_WORDS[data.link] ?? "";

    for (const each of root.querySelectorAll("[data-tool], [data-action]")) {
      each.onclick = () => {
        each.dataset.tool ? (this.tool = each.dataset.tool) : this[each.dataset.action]();
        this.draw();
      };
    }
    find("[name=linked]").onchange = find("[name=outline]").onchange = find("[name=threshold]").oninput = () => this.draw();
    volumes.forEach((volume) => (volume.onChange = () => this.draw()));
    this.resizing = new ResizeObserver(() => this.draw());
    this.resizing.observe(find(".panels"));
    const leader = this.panels.find((panel) => panel.targets.length) ?? this.panels[0];
    this.follow(leader, leader.focus);
    const { place } = marks;
    if (place && data.marks) leader.moveTo([place.slice, ...leader.focus.slice(1)]);
  }

  setMarking(on) {
    if (this.find(".marking").hidden === !on) return;
    this.find(".marking").hidden = !on;
    this.tool = on ? "point" : "window";
    this.draw();
  }

  undo() {
    this.marks.undo();
  }

  fromTemplate(name) {
    return document.importNode(this.find(`.${name}-template`).content.firstElementChild, true);
  }

  follow(leader, before) {
    if (!this.isLinked) return;
    for (const other of this.panels.filter((panel) => panel !== leader)) {
      const [from, to] = [before, leader.focus].map((voxel) => (
        transformed(other.series.toVoxels, transformed(leader.series.toMillimetres, voxel))
      ));
      const moved = other.focus.map((index, axis) => index + to[axis] - from[axis]);
      other.outOfRange = other.place(this.link === "position" ? to : moved) && this.link === "position";
    }
  }

  get isLinked() {
    return Boolean(this.link) && this.find("[name=linked]").checked;
  }

  get views() {
    return this.panels.flatMap((panel) => panel.views);
  }

  zoomIn() {
    this.views.forEach((view) => view.zoomBy(ZOOM_STEP));
  }

  zoomOut() {
    this.views.forEach((view) => view.zoomBy(1 / ZOOM_STEP));
  }

  toggleOutline() {
    this.find("[name=outline]").checked ^= true;
  }

  reset() {
    this.panels.forEach((panel) => panel.reset());
    this.find("[name=threshold]").value = 0.5;
  }

  fullScreen() {
    document.fullscreenElement ? document.exitFullscreen() : this.find(".viewer").requestFullscreen();
  }

  // Many events can arrive between two frames; they share one drawing.
  draw() {
    this.frame ??= requestAnimationFrame(() => {
      this.frame = null;
      const threshold = this.find("[name=threshold]").valueAsNumber;
      const settings = { outline: this.find("[name=outline]").checked, level: 255 * threshold };
      this.panels.forEach((panel) => panel.draw(settings));
      this.find("output").textContent = threshold.toFixed(2) + (threshold === 0.5 ? "" : "; the reported outline is white");
      for (const each of this.root.querySelectorAll("[data-tool]")) {
        each.setAttribute("aria-pressed", each.dataset.tool === this.tool);
      }
    });
  }
}

export default function ({ data: { shown: data, marking }, parentElement: root, setStateValue }) {
  // Streamlit calls this again on every rerun, which must not disturb the reader.
  const state = (root.viewerState ??= { volumes: new Map(), own: new Marks() });
  state.own.onChange = (marks) => setStateValue("marks", marks);
  if (state.data !== JSON.stringify(data)) rebuild(root, state, data);
  state.viewer.setMarking(marking);
}

function rebuild(root, state, data) {
  state.data = JSON.stringify(data);
  // Streamlit keeps the scroll position, which can leave a newly opened scan above the screen.
  const isNew = data.series.some((series) => !state.volumes.has(series.url));
  const row = root.host.closest(".stHorizontalBlock") ?? root.host;
  if (isNew && row.getBoundingClientRect().top < 0) row.closest(".stMain").scrollTo(0, 0);
  const volumes = data.series.map((series) => {
    let volume = state.volumes.get(series.url);
    if (!volume) (volume = new Volume(series)).load(series.url, series.opening[0]);
    if (series.lesions.length) volume.loadScores(series.studyOutlines ?? `${series.url}/outline`);
    return volume;
  });
  state.volumes = new Map(data.series.map((series, i) => [series.url, volumes[i]]));
  state.viewer?.resizing.disconnect();
  state.viewer = new Viewer(root, data, volumes, data.marks ? new Marks(data.marks) : state.own);
}
