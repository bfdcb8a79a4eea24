// The mouse on whatever lies along the time axis.

const SHORTEST_DRAG = 4;
const WHEEL_PIXELS_PER_DOUBLING = 240;

// Calls move(x) once the pointer has gone far enough, and at the end finish(x), or click() if it never did.
function followDrag(canvas, down, { move, finish, click }) {
  let isDragging = false;
  canvas.setPointerCapture(down.pointerId);
  const stop = new AbortController();
  const listen = (type, handle) => canvas.addEventListener(type, handle, { signal: stop.signal });
  listen("pointermove", (event) => {
    isDragging ||= Math.abs(event.clientX - down.clientX) >= SHORTEST_DRAG;
    if (isDragging) move(pointIn(canvas, event).x);
  });
  listen("pointerup", (event) => (isDragging ? finish?.(pointIn(canvas, event).x) : click?.()));
  listen("lostpointercapture", () => {
    stop.abort();
    byId("band").hidden = true;
  });
}

// Over the ruler, the rows and the plots.
function placeOverlay(node, left) {
  const top = byId("ruler").offsetTop;
  node.hidden = false;
  node.style.left = `${left}px`;
  node.style.top = `${top}px`;
  node.style.height = `${byId("plots").offsetTop + byId("plots").offsetHeight - top}px`;
}

function dragAlongAxis(canvas, down) {
  const startX = pointIn(canvas, down).x;
  const anchor = geometry.timeAt(startX);
  const rangeTo = (x) => [anchor, geometry.timeAt(x)].sort((a, b) => a - b);
  if (down.shiftKey || down.button === 1) {
    down.preventDefault();
    const { from, span } = view;
    followDrag(canvas, down, { move: (x) => view.pan(from + ((startX - x) / geometry.width) * span - view.from) });
    return;
  }
  followDrag(canvas, down, {
    move(x) {
      const [from, to] = rangeTo(x);
      placeOverlay(byId("band"), geometry.xOf(from));
      byId("band").style.width = `${geometry.xOf(to) - geometry.xOf(from)}px`;
      byId("band").firstChild.textContent = formatDuration(to - from);
    },
    finish: (x) => view.setRange(...rangeTo(x)),
  });
}

function turnWheel(event, pivot, alwaysZooms) {
  const unit = event.deltaMode ? 20 : 1;
  const sideways = event.shiftKey ? event.deltaX || event.deltaY : event.deltaX;
  if (event.shiftKey || Math.abs(sideways) > Math.abs(event.deltaY)) view.pan((sideways * unit * view.span) / geometry.width);
  else if (alwaysZooms || event.ctrlKey || event.metaKey) view.zoom(2 ** ((event.deltaY * unit) / WHEEL_PIXELS_PER_DOUBLING), pivot);
  else return;
  event.preventDefault();
}

function hidePointerMarks() {
  byId("cursor").hidden = true;
  tooltip.hide();
}

// describe({x, y}) gives the lines of a tooltip.
function attachToAxis(canvas, describe, alwaysZooms = false) {
  canvas.onpointerdown = (event) => {
    if (event.button <= 1 && pointIn(canvas, event).x >= geometry.left) dragAlongAxis(canvas, event);
  };
  canvas.onpointermove = (event) => {
    const point = pointIn(canvas, event);
    hidePointerMarks();
    canvas.style.cursor = point.x < geometry.left ? "" : "crosshair";
    if (event.buttons || point.x > geometry.left + geometry.width) return;
    if (point.x >= geometry.left) placeOverlay(byId("cursor"), point.x);
    tooltip.show(event.clientX, event.clientY, describe(point));
  };
  canvas.onpointerleave = hidePointerMarks;
  const onWheel = (event) => {
    hidePointerMarks();
    turnWheel(event, geometry.timeAt(pointIn(canvas, event).x), alwaysZooms);
  };
  canvas.addEventListener("wheel", onWheel, { passive: false });
}
