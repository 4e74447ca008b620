const CANVAS_PX = 1024;
const PRELOADED_NEIGHBOURS = 3;
// A touchpad sends many small wheel events where a mouse sends one large one.
const WHEEL_PX_PER_SLICE = 40;

export default function ({ data, parentElement }) {
  const find = (selector) => parentElement.querySelector(selector);
  const canvas = find("canvas");
  // Streamlit calls this again on reruns, which must not move the slider.
  if (canvas.dataset.url === data.url) return;
  canvas.dataset.url = data.url;

  const slider = find("[type=range]");
  const outlineSwitch = find("[type=checkbox]");
  const scale = CANVAS_PX / Math.max(data.cols, data.rows * data.pixelAspect);
  canvas.width = Math.ceil(data.cols * scale);
  canvas.height = Math.ceil(data.rows * data.pixelAspect * scale);

  const pictures = new Map();
  function picture(index) {
    if (!pictures.has(index)) {
      const image = new Image();
      image.onload = image.onerror = () => index === slider.valueAsNumber && draw();
      image.src = `${data.url}/${index}.png`;
      pictures.set(index, image);
    }
    return pictures.get(index);
  }

  function draw() {
    const index = slider.valueAsNumber;
    const image = picture(index);
    if (!image.complete) return;
    const context = canvas.getContext("2d");
    context.clearRect(0, 0, canvas.width, canvas.height);
    if (!image.naturalWidth) {
      pictures.delete(index);
      find(".place").textContent = "This slice could not be loaded. Reload the page.";
      return;
    }
    context.imageSmoothingQuality = "high";
    context.drawImage(image, 0, 0, canvas.width, canvas.height);
    if (outlineSwitch.checked && data.paths[index]) {
      const path = new Path2D();
      const toCanvas = new DOMMatrix().scale(canvas.width / data.cols, canvas.height / data.rows);
      path.addPath(new Path2D(data.paths[index]), toCanvas);
      context.strokeStyle = getComputedStyle(canvas).getPropertyValue("--outline");
      context.lineWidth = 3.5;
      context.lineJoin = "round";
      context.stroke(path);
    }
    const number = data.imageNumbers?.[index];
    const place = data.slices > 1 ? [`Slice ${index + 1} of ${data.slices}`] : [];
    find(".place").textContent = place.concat(number == null ? [] : `Image ${number}`).join("\n");
    canvas.dataset.shown = index;
    const last = Math.min(index + PRELOADED_NEIGHBOURS, data.slices - 1);
    for (let near = Math.max(index - PRELOADED_NEIGHBOURS, 0); near <= last; near++) picture(near);
  }

  function show(index) {
    slider.value = index;
    draw();
  }

  ["top", "right", "bottom", "left"].forEach((edge, i) => {
    find(`.${edge}`).textContent = data.letters[i] ?? "";
  });
  find(".track").hidden = data.slices === 1;
  find(".controls").hidden = data.lesionSlices.length === 0;
  find(".legend").textContent = `Outline: ${data.outlineName}`;
  find(".marks").replaceChildren(...Object.keys(data.paths).map((index) => {
    const mark = document.createElement("i");
    mark.style.left = `${(100 * index) / (data.slices - 1)}%`;
    return mark;
  }));
  find(".jumps").hidden = data.slices === 1;
  find(".jumps").replaceChildren(...data.lesionSlices.map((index, i) => {
    const button = document.createElement("button");
    button.textContent = `Lesion ${i + 1}`;
    button.onclick = () => show(index);
    return button;
  }));

  let wheelPx = 0;
  canvas.onwheel = data.slices === 1 ? null : (event) => {
    event.preventDefault();
    wheelPx += event.deltaY;
    if (Math.abs(wheelPx) < WHEEL_PX_PER_SLICE) return;
    show(slider.valueAsNumber + Math.sign(wheelPx));
    wheelPx = 0;
  };
  slider.max = data.slices - 1;
  slider.oninput = outlineSwitch.onchange = draw;
  show(data.lesionSlices[0] ?? Math.floor(data.slices / 2));
}
