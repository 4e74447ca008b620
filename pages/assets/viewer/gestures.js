// Mouse, touch and keys.

// A touchpad sends many small wheel events where a mouse sends one large one.
const WHEEL_PX_PER_SLICE = 40;
const DRAG_PX_PER_SLICE = 8;
const WINDOW_DRAG_PX = 300;
const CLICK_PX = 3;
const CURSOR_STEP_PX = 5;
const ZOOM_STEP = 1.25;
const ARROWS = { arrowdown: [0, 1], arrowright: [1, 0], arrowup: [0, -1], arrowleft: [-1, 0] };
const PAINTING = ["brush", "eraser"];

// Each tool takes the start of a drag, and returns what to do as the drag goes on.
const TOOLS = {
  window({ panel }) {
    const [width, level] = panel.window;
    return (_point, dx, dy) => {
      panel.window = [width * Math.exp(dx / WINDOW_DRAG_PX), level + (width * dy) / WINDOW_DRAG_PX];
    };
  },
  pan(view, from) {
    return (point) => (view.centre = view.centre.map((value, i) => value + from[i] - point[i]));
  },
  ruler(view, from) {
    const ruler = { slice: view.slice, from };
    return (to) => {
      if (!ruler.to) view.rulers.push(ruler);
      ruler.to = to;
    };
  },
  point: () => () => {},
  brush: (view, from) => view.panel.viewer.editor.paint(view, from, INSIDE),
  eraser: (view, from) => view.panel.viewer.editor.paint(view, from, 0),
  redraw: (view, from) => view.panel.viewer.editor.trace(view, from),
  remove: (view, from) => view.panel.viewer.editor.removeLesion(view, from),
  scroll(view) {
    const slice = view.slice;
    return (_point, _dx, dy) => view.show(slice + Math.round(dy / DRAG_PX_PER_SLICE));
  },
};

// A tool that is held down on a view, by a pointer or by the space bar. A viewer has one at a time.
class Press {
  constructor(view, tool, from) {
    view.panel.viewer.press?.release();
    Object.assign(this, { view, tool, from, drag: TOOLS[tool](view, from), viewer: view.panel.viewer });
    this.viewer.press = this;
  }

  move(point, dx, dy) {
    this.isDrag ||= Math.hypot(dx, dy) > CLICK_PX;
    if (this.isDrag) this.drag(point, dx, dy);
  }

  release() {
    const { view, viewer, from } = this;
    viewer.press = null;
    viewer.editor?.finish();
    if (this.isDrag) return;
    view.panel.moveTo(view.toVoxel([view.slice, from[1] - 0.5, from[0] - 0.5]));
    if (this.tool === "point") viewer.marks.pointAt(view.panel);
  }

  cancel() {
    this.viewer.press = null;
    this.viewer.editor?.cancel();
  }
}

function listen(view, viewer) {
  const { canvas } = view;
  canvas.onfocus = () => (viewer.lastView = view);
  canvas.oncontextmenu = () => !viewer.isEditing;

  let wheelPx = 0;
  canvas.onwheel = (event) => {
    if (view.slices === 1 && !event.ctrlKey) return;
    event.preventDefault();
    canvas.focus({ preventScroll: true });
    if (event.ctrlKey) {
      view.zoomBy(ZOOM_STEP ** clamp(-event.deltaY / 30, -1, 1), view.pointAt(event));
    } else if (Math.abs((wheelPx += event.deltaY)) >= WHEEL_PX_PER_SLICE || event.deltaMode) {
      view.show(view.slice + Math.sign(wheelPx));
      wheelPx = 0;
    }
    viewer.draw();
  };

  // Where each pointer that is down began, and where it is.
  const pointers = new Map();
  canvas.onpointerdown = (event) => {
    if (event.button === 2 && !viewer.isEditing) return;
    canvas.setPointerCapture(event.pointerId);
    canvas.focus({ preventScroll: true });
    pointers.set(event.pointerId, { start: event, last: event });
    const tool = event.shiftKey || event.button === 1 ? "pan" : event.button === 2 ? "eraser" : viewer.tool;
    pointers.size > 1 ? viewer.press?.cancel() : new Press(view, tool, view.pointAt(event));
    viewer.draw();
  };
  canvas.onpointermove = (event) => {
    const pointer = pointers.get(event.pointerId);
    const other = [...pointers.values()].find((each) => each !== pointer);
    if (pointer && other) pinch(view, other.last, pointer.last, event);
    else if (pointer) viewer.press?.move(view.pointAt(event), event.clientX - pointer.start.clientX, event.clientY - pointer.start.clientY);
    if (pointer) pointer.last = event;
    view.cursor = viewer.isEditing ? view.pointAt(event) : null;
    if (pointer || viewer.isEditing) viewer.draw();
  };
  canvas.onpointerup = canvas.onpointercancel = ({ pointerId, type }) => {
    if (pointers.delete(pointerId)) type === "pointerup" ? viewer.press?.release() : viewer.press?.cancel();
    viewer.draw();
  };
  canvas.onpointerleave = () => {
    view.cursor = null;
    viewer.draw();
  };
}

// One finger has moved. The image follows it, and stays under the other.
function pinch(view, still, before, now) {
  const gap = ({ clientX, clientY }) => Math.hypot(clientX - still.clientX, clientY - still.clientY) || 1;
  const middle = (event) => view.pointAt({ clientX: (event.clientX + still.clientX) / 2, clientY: (event.clientY + still.clientY) / 2 });
  const held = middle(before);
  view.zoomBy(gap(now) / gap(before), held);
  TOOLS.pan(view, held)(middle(now));
}

// Shift and the arrows move a cursor, and the space bar stands for the mouse button.
function cursorKeys(view, viewer, key, isShifted) {
  const place = () => (view.cursor ??= view.fromVoxel(view.panel.focus).slice(1).reverse().map((index) => index + 0.5));
  if (key === " ") return () => (viewer.press ? viewer.press.release() : new Press(view, viewer.tool, place()));
  if (key === "enter") return () => new Press(view, viewer.tool, place()).release();
  if (!isShifted || !ARROWS[key]) return null;
  return () => {
    const { a, d } = view.toScreen;
    view.cursor = place().map((at, i) => clamp(at + (ARROWS[key][i] * CURSOR_STEP_PX) / [a, d][i], 0, [view.cols, view.rows][i]));
    viewer.press?.move(view.cursor, ...view.cursor.map((at, i) => (at - viewer.press.from[i]) * [a, d][i]));
    if (view.zoom > 1) view.centre = view.cursor;
  };
}

function viewingKeys(view, viewer) {
  const step = (slices) => () => view.show(view.slice + slices);
  return {
    arrowdown: step(1), arrowright: step(1), arrowup: step(-1), arrowleft: step(-1),
    pagedown: step(10), pageup: step(-10), end: step(view.slices), home: step(-view.slices),
    "+": () => viewer.zoomIn(), "=": () => viewer.zoomIn(), "-": () => viewer.zoomOut(),
    r: () => viewer.reset(), o: () => viewer.toggleOutline(), l: () => view.panel.nextLesion(),
    escape: () => (viewer.press ? viewer.press.cancel() : view.rulers.splice(0)),
  };
}

function editingKeys({ editor, isEditing, actions }, choose) {
  const tools = editor ? { b: choose("brush"), e: choose("eraser"), d: choose("redraw"), q: choose("remove") } : {};
  if (!isEditing) return tools;
  return {
    ...tools, f: actions.fill, delete: actions.clearSlice, backspace: actions.clearSlice,
    "[": () => editor.resize(-1), "]": () => editor.resize(1),
    "ctrl+z": actions.undo, "ctrl+shift+z": actions.redo, "ctrl+y": actions.redo, "ctrl+s": actions.save,
  };
}

// For the whole viewer, so that the keys still work after a click on one of its buttons.
function onKey(viewer, event) {
  const { target, shiftKey } = event;
  const [view, key] = [viewer.activeView, event.key.toLowerCase()];
  const isSliding = target.matches("[type=range]") && /^(arrow|page|home|end)/.test(key);
  if (isSliding || target.matches("select, [type=number]")) return;
  // AltGr, which types [ and ] on many keyboards, counts as both Ctrl and Alt.
  const isCommand = event.metaKey || event.ctrlKey !== event.altKey;
  const name = isCommand && !"[]".includes(key) ? `${event.altKey ? "alt" : "ctrl"}+${shiftKey ? "shift+" : ""}${key}` : key;
  const choose = (tool) => () => viewer.setEditing(true, tool);
  const action = (target === view.canvas && cursorKeys(view, viewer, name, shiftKey))
    || { ...viewingKeys(view, viewer), ...editingKeys(viewer, choose) }[name];
  // The page has keys too: R reruns it, and on the review page a slip from Z to X would dismiss a report.
  if (action || (viewer.isEditing && name.length === 1)) event.stopPropagation();
  if (!action) return;
  event.preventDefault();
  action();
  viewer.draw();
}
