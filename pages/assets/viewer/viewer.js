// The toolbar, and the link between series. Streamlit's entry point is near the end.

const LINK_WORDS = {
  position: "Linked by position in the patient",
  step: "Scroll together (the scans are not aligned)",
};

class Viewer {
  constructor(root, data, volumes, { marks, draft, openEditor }) {
    Object.assign(this, { root, marks, openEditor, link: data.link, tool: "window", isEditing: false });
    const find = (this.find = (selector) => root.querySelector(selector));
    this.panels = data.series.map((series, i) => new Panel(this, series, volumes[i]));
    find(".panels").replaceChildren(...this.panels.map((panel) => panel.element));
    const [hasLesions, hasDoubtful] = ["lesions", "doubtful"].map((kind) => data.series.some((series) => series[kind].length));
    this.hasOutline = hasLesions || hasDoubtful;
    find(".doubtful").hidden = !hasDoubtful;
    // A study's outlines are settled by its series together, so no threshold can redraw them.
    const isStudy = data.series.some((series) => series.studyOutlines);
    find(".threshold").hidden = isStudy || !hasLesions;
    find(".legend").hidden = isStudy || (hasDoubtful && !hasLesions);
    find(".regions").hidden = !isStudy || !hasLesions;
    find(".marking").hidden = true;
    find(".linking").hidden = !data.link;
    find(".linking span").textContent = LINK_WORDS[data.link] ?? "";

    const editor = (this.editor = draft && new Editor(this, draft));
    find("[data-action=toggleEditing]").hidden = !editor;
    find(".versions").hidden = find(".saving").hidden = true;
    // A stroke that is under way ends first, or it would go on in a mask that has been replaced.
    const between = (action) => () => {
      this.press?.release();
      editor.say();
      if (draft.mask) action();
    };
    this.actions = {
      undo: between(() => draft.undo()), redo: between(() => draft.redo()), save: between(() => draft.save()),
      fill: between(() => editor.fill(this.activeView)), clearSlice: between(() => editor.clearSlice(this.activeView)),
      discard: between(() => editor.discard()), adopt: between(() => editor.adopt()),
    };
    for (const each of root.querySelectorAll("[data-tool], [data-action]")) {
      const { tool, action } = each.dataset;
      each.onclick = () => {
        tool ? (this.tool = tool) : (this.actions[action] ?? this[action]).call(this);
        this.draw();
      };
    }
    find(".viewer").onkeydown = (event) => onKey(this, event);
    find("[name=linked]").onchange = find("[name=outline]").onchange = find("[name=threshold]").oninput = () => this.draw();
    volumes.forEach((volume) => (volume.onChange = () => this.draw()));
    this.resizing = new ResizeObserver(() => this.draw());
    this.resizing.observe(find(".panels"));
    const leader = this.panels.find((panel) => panel.targets.length) ?? this.panels[0];
    this.follow(leader, leader.focus);
    if (draft?.settings.opening && !leader.rulers.flat().length) leader.moveTo(draft.settings.opening);
    if (marks.point && data.marks) leader.moveTo([marks.point.slice, ...leader.focus.slice(1)]);
  }

  setMarking(on) {
    if (this.find(".marking").hidden === !on) return;
    this.find(".marking").hidden = !on;
    if (!this.isEditing || this.tool === "point") this.tool = on ? "point" : "window";
    this.draw();
  }

  removePoint() {
    this.marks.set(null);
  }

  setEditing(on, tool = "brush") {
    this.press?.release();
    const isStart = on && !this.isEditing;
    Object.assign(this, { isEditing: on, tool: on ? tool : "window" });
    if (on && !this.editor.draft.loading) this.editor.draft.load();
    if (!on) this.editor.draft.share();
    this.draw();
    // The tools push the scan down, maybe off the screen.
    if (isStart) requestAnimationFrame(() => this.find(".views").scrollIntoView({ block: "nearest" }));
  }

  toggleEditing() {
    this.setEditing(!this.isEditing);
  }

  get activeView() {
    return this.views.includes(this.lastView) ? this.lastView : this.views[0];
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
      if (this.isReplaced) return;
      this.find(".editing").hidden = !this.isEditing;
      this.find(".viewer").classList.toggle("is-editing", this.isEditing);
      this.find("[data-action=toggleEditing]").ariaPressed = String(this.isEditing);
      this.find("[data-action=removePoint]").ariaDisabled = String(!this.marks.point);
      this.find(".outlining").hidden = !this.hasOutline && !this.editor?.shownMask;
      this.editor?.draw();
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

export default function ({ data: { shown: data, marking, editing }, parentElement: root, setStateValue, setTriggerValue }) {
  // Streamlit calls this again on every rerun, which must not disturb the reader.
  const state = (root.viewerState ??= startState(root));
  Object.assign(state, { setStateValue, setTriggerValue });
  const shown = JSON.stringify([data, editing?.storageKey]);
  if (state.shown !== shown) rebuild(root, Object.assign(state, { shown }), data, editing);
  state.viewer.editor?.draft.update(editing);
  state.viewer.setMarking(marking);
  state.viewer.draw();
}

function startState(root) {
  const state = { volumes: new Map(), own: new Marks() };
  state.own.onChange = (marks) => state.setStateValue("marks", marks);
  root.querySelector(".viewer").addEventListener("focusout", ({ relatedTarget }) => {
    if (!root.contains(relatedTarget)) state.viewer.editor?.draft.share();
  });
  return state;
}

function rebuild(root, state, data, editing) {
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
  const earlier = state.viewer;
  earlier?.resizing.disconnect();
  if (earlier) earlier.isReplaced = true;

  const send = { draft: (draft) => state.setStateValue("draft", draft), save: (draft) => state.setTriggerValue("save", draft) };
  const draft = editing && new Draft(data.series[0], editing, send);
  const openEditor = data.opensEditor && (({ series }) => {
    window.candidscanToEdit = series.scan;
    state.setTriggerValue("edit", series.scan);
  });
  state.viewer = new Viewer(root, data, volumes, { marks: data.marks ? new Marks(data.marks) : state.own, draft, openEditor });
  if (!draft) return;
  if (draft.kept || earlier?.isEditing || window.candidscanToEdit === data.series[0].scan) state.viewer.setEditing(true);
  window.candidscanToEdit = null;
  window.onbeforeunload = (event) => void (draft.isChanged && root.isConnected && event.preventDefault());
}
