// The image viewer and DOM helpers. Users' text reaches the page only as text nodes and attribute
// values, so it is never parsed as markup. Browsers refuse modules from file://, hence no exports.
"use strict";

const SVG_TAGS = new Set(["svg", "image", "polygon"]);
const ZOOM_STEP = 1.5;
const MAX_ZOOM = 64;
const PAN_STEP_PX = 80;
const DRAG_THRESHOLD_PX = 4;

const getElement = (id) => document.getElementById(id);
const formatNumber = new Intl.NumberFormat("en").format;
const formatCount = (count, noun) => `${formatNumber(count)} ${noun}${count === 1 ? "" : "s"}`;

/** Create an element. An attribute whose value is a function becomes an event handler. */
function createElement(tag, attributes = {}, ...children) {
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element[name] = value;
    else element.setAttribute(name, value);
  }
  element.append(...children);
  return element;
}

/** Make `button` run `action`, or do nothing if it is null. `disabled` would drop the focus. */
function setAction(button, action) {
  button.onclick = action;
  button.ariaDisabled = !action;
}

function saveFile(name, blob) {
  const href = URL.createObjectURL(blob);
  createElement("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** Return an SVG of the image at `url`, with a polygon for each region in its script's color. */
function createOverlay({ url, width, height, regions }) {
  return createElement(
    "svg",
    { viewBox: `0 0 ${width} ${height}` },
    createElement("image", { href: url, width, height, preserveAspectRatio: "none" }),
    ...regions.map(({ polygon, script }) =>
      createElement("polygon", { points: polygon.join(" "), "data-script": script }),
    ),
  );
}

/** A zoomable image whose regions can be selected by pointer or keyboard. */
class Viewer {
  #stage = createElement("div", { class: "stage", tabindex: 0, role: "application", "aria-label": "Image" });
  #legend = createElement("ul", { class: "legend" });
  #selection = createElement("div", { class: "selection", "aria-live": "polite" });
  #onSelect;
  #regions = [];
  #polygons = [];
  #order = []; // region indices, in reading order
  #selectedIndex = null;
  #zoom = 1;

  /** Fill `container`. `onSelect` is called with the index of each region that the user selects. */
  constructor(container, onSelect = () => {}) {
    this.#onSelect = onSelect;
    const commands = [
      ["-", "−", "Zoom out", () => this.#setZoom(this.#zoom / ZOOM_STEP)],
      ["+", "+", "Zoom in", () => this.#setZoom(this.#zoom * ZOOM_STEP)],
      ["0", "Fit", "Fit the image", () => this.#setZoom(1)],
      ["ArrowLeft", "‹ Region", "Previous region", () => this.#moveSelection(-1)],
      ["ArrowRight", "Region ›", "Next region", () => this.#moveSelection(1)],
    ];
    const buttons = commands.map(([, text, label, onclick]) =>
      createElement("button", { "aria-label": label, title: label, onclick }, text),
    );
    const help = "Keys: ← → select a region, + − 0 zoom, Shift and arrows pan. Ctrl and the wheel also zoom.";
    container.classList.add("viewer");
    container.append(
      createElement("div", { class: "toolbar" }, ...buttons),
      this.#stage,
      createElement("div", { class: "details" }, this.#legend, this.#selection, createElement("p", {}, createElement("small", {}, help))),
    );
    this.#bindKeys(container, new Map(commands.map(([key, , , action]) => [key, action])));
    this.#bindPointer();
  }

  /** Show `{url, width, height, regions}`. Polygons are in the pixels of `width` and `height`. */
  showImage(image) {
    const { width, height, regions } = image;
    this.#regions = regions;
    this.#order = [...regions.keys()].sort((a, b) => (regions[a].reading_order ?? a) - (regions[b].reading_order ?? b));
    this.#stage.replaceChildren(createOverlay(image));
    this.#stage.style.setProperty("--aspect", width / height);
    this.#polygons = [...this.#stage.querySelectorAll("polygon")];
    this.#legend.replaceChildren(
      ...[...Map.groupBy(regions, (region) => region.script)].map(([script, members]) =>
        createElement("li", { "data-script": script }, `${script}: ${members.length}`),
      ),
    );
    this.#setZoom(1);
    this.selectRegion(null);
  }

  /** Highlight and describe the region at `index`, or none if there is no such region. */
  selectRegion(index) {
    this.#polygons[this.#selectedIndex]?.classList.remove("selected");
    const region = this.#regions[index];
    this.#selectedIndex = region ? index : null;
    if (!region) {
      this.#selection.replaceChildren(this.#regions.length ? "Select a region to see its details." : "No text was found.");
      return;
    }
    this.#polygons[index].classList.add("selected");
    this.#scrollToPolygon(this.#polygons[index]);
    const fields = [
      ["Script", createElement("span", { "data-script": region.script }, region.script)],
      ["Text", region.text && createElement("span", { class: "text", dir: "auto" }, region.text)],
      ["Score", region.score.toFixed(2), "Confidence that this is text, from 0 to 1"],
      ["Script score", region.script_score.toFixed(2), `Probability that its script is ${region.script}`],
      ["Text score", region.text_score?.toFixed(2), "Confidence in the recognized text"],
    ];
    const terms = fields.flatMap(([name, value, meaning = ""]) =>
      value ? [createElement("dt", {}, name), createElement("dd", {}, value, createElement("small", {}, meaning))] : [],
    );
    const heading = `Region ${this.#order.indexOf(index) + 1} of ${this.#order.length}`;
    this.#selection.replaceChildren(createElement("h3", {}, heading), createElement("dl", {}, ...terms));
  }

  focus() {
    this.#stage.focus({ preventScroll: true });
  }

  /** Return a PNG of the displayed image with its polygons, at the image file's resolution. */
  async renderOverlay() {
    const svg = this.#stage.firstChild;
    const image = createElement("img", { src: svg.firstChild.getAttribute("href") });
    await image.decode();
    const canvas = new OffscreenCanvas(image.naturalWidth, image.naturalHeight);
    const context = canvas.getContext("2d");
    context.drawImage(image, 0, 0);
    const { width, height } = svg.viewBox.baseVal;
    context.scale(canvas.width / width, canvas.height / height);
    context.lineJoin = "round";
    const lineWidth = Math.max(width, height) / 400;
    for (const polygon of this.#polygons) {
      const path = new Path2D(`M${polygon.getAttribute("points")}Z`);
      Object.assign(context, { strokeStyle: "black", lineWidth: 1.6 * lineWidth }).stroke(path);
      Object.assign(context, { strokeStyle: getComputedStyle(polygon).color, lineWidth }).stroke(path);
    }
    return canvas.convertToBlob();
  }

  #selectByUser(index) {
    this.selectRegion(index);
    this.#onSelect(this.#selectedIndex);
  }

  #moveSelection(step) {
    const position = this.#order.indexOf(this.#selectedIndex);
    const start = position < 0 && step < 0 ? 0 : position;
    this.#selectByUser(this.#order.at((start + step) % this.#order.length));
  }

  /** Zoom about the viewport point `[x, y]`: by default the selected region, or the stage's center. */
  #setZoom(zoom, [x, y] = getCenter(this.#polygons[this.#selectedIndex] ?? this.#stage)) {
    const before = this.#stage.firstChild.getBoundingClientRect();
    this.#zoom = Math.min(Math.max(zoom, 1), MAX_ZOOM);
    this.#stage.style.setProperty("--zoom", this.#zoom);
    const after = this.#stage.firstChild.getBoundingClientRect();
    const scale = after.width / before.width;
    this.#stage.scrollBy(after.x + (x - before.x) * scale - x, after.y + (y - before.y) * scale - y);
  }

  /** Center `polygon` unless it is wholly visible. `scrollIntoView` would scroll the page too. */
  #scrollToPolygon(polygon) {
    const inner = polygon.getBoundingClientRect();
    const outer = this.#stage.getBoundingClientRect();
    if (inner.left < outer.left || inner.right > outer.right || inner.top < outer.top || inner.bottom > outer.bottom) {
      const [[x, y], [stageX, stageY]] = [polygon, this.#stage].map(getCenter);
      this.#stage.scrollBy(x - stageX, y - stageY);
    }
  }

  #bindKeys(container, actions) {
    const directions = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
    actions.set("=", actions.get("+"));
    container.onkeydown = (event) => {
      if (event.ctrlKey || event.metaKey || event.altKey) return;
      const direction = event.shiftKey && directions[event.key];
      if (direction) this.#stage.scrollBy(...direction.map((sign) => sign * PAN_STEP_PX));
      else if (actions.has(event.key)) actions.get(event.key)();
      else return;
      event.preventDefault();
    };
  }

  /** A mouse pans by dragging. Touch screens pan and pinch natively. */
  #bindPointer() {
    let dragDistance = 0;
    this.#stage.onpointerdown = () => (dragDistance = 0);
    this.#stage.onpointermove = ({ pointerType, buttons, movementX, movementY, target }) => {
      if (pointerType !== "mouse" || buttons !== 1 || target === this.#stage) return;
      dragDistance += Math.hypot(movementX, movementY);
      this.#stage.scrollBy(-movementX, -movementY);
    };
    this.#stage.onclick = ({ target }) => {
      if (dragDistance <= DRAG_THRESHOLD_PX) this.#selectByUser(this.#polygons.indexOf(target));
    };
    this.#stage.onwheel = (event) => {
      if (!event.ctrlKey) return; // which a trackpad's pinch also sets
      event.preventDefault();
      const steps = Math.min(Math.max(-event.deltaY / 50, -1), 1);
      this.#setZoom(this.#zoom * ZOOM_STEP ** steps, [event.clientX, event.clientY]);
    };
  }
}

function getCenter(element) {
  const { x, y, width, height } = element.getBoundingClientRect();
  return [x + width / 2, y + height / 2];
}
