// Elements, canvases and the tooltip. Names from the trace reach the page only as text nodes or canvas text.

const byId = (id) => document.getElementById(id);

function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter(Boolean));
  return node;
}

function swatch(colour) {
  const node = element("span", { className: "swatch" });
  node.style.background = colour;
  return node;
}

const canvasFont = (size, weight = 400) => `${weight} ${size}px ${theme.fontFamily}`;

// A cleared context that draws in CSS pixels.
function prepareCanvas(canvas, width, height) {
  canvas.width = Math.max(1, Math.round(width * devicePixelRatio));
  canvas.height = Math.max(1, Math.round(height * devicePixelRatio));
  canvas.style.width = `${width}px`;
  canvas.style.height = `${height}px`;
  const context = canvas.getContext("2d");
  context.scale(devicePixelRatio, devicePixelRatio);
  context.textBaseline = "middle";
  context.textRendering = "optimizeSpeed"; // no ligatures in names
  context.font = canvasFont(11);
  return context;
}

function fillBox(context, colour, x, y, width, height) {
  context.fillStyle = colour;
  context.fillRect(x, y, width, height);
}

// Shortened to `width`, or left out where too little would remain.
function drawText(context, colour, text, x, y, width = Infinity) {
  if (width < 22) return;
  let shown = text.slice(0, Math.min(text.length, width / 3));
  let taken = context.measureText(shown).width;
  for (let length = shown.length; taken > width && length > 1; taken = context.measureText(shown).width) {
    length = Math.min(length - 1, Math.floor((length * width) / taken));
    shown = `${text.slice(0, length)}…`;
  }
  context.fillStyle = colour;
  if (shown.length > 2 || shown === text) context.fillText(shown, x, y);
}

function pointIn(node, event) {
  const box = node.getBoundingClientRect();
  return { x: event.clientX - box.left, y: event.clientY - box.top };
}

const tooltip = {
  title: (text) => element("div", { className: "title" }, text),
  line: (text, colour) => element("div", {}, colour && swatch(colour), text),
  aside: (text) => text && element("div", { className: "caption" }, text),

  show(x, y, lines) {
    const node = byId("tooltip");
    node.replaceChildren(...lines.filter(Boolean));
    node.hidden = !node.firstChild;
    node.style.left = "0";
    const { offsetWidth: width, offsetHeight: height } = node;
    node.style.left = `${Math.max(0, x + width + 34 < innerWidth ? x + 14 : x - width - 14)}px`;
    node.style.top = `${Math.max(0, y + height + 20 < innerHeight ? y + 16 : y - height - 12)}px`;
  },

  hide() {
    byId("tooltip").hidden = true;
  },
};
