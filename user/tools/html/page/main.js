// Loads the data and starts the parts, in the order in which they depend on each other.

// The range is in the address, so that a link or a reload comes back to it.
function followAddress() {
  const read = () => {
    const given = new URLSearchParams(location.hash.slice(1));
    const [from, to] = ["from", "to"].map((end) => parseTime(given.get(end) ?? ""));
    view.setRange(from >= 0 ? from : model.from, to >= 0 ? to : model.to);
  };
  read();
  addEventListener("hashchange", read);
  watchSlowly(["range"], () =>
    history.replaceState(null, "", view.isWholeTime ? location.pathname : `#from=${view.from / 1e9}&to=${view.to / 1e9}`));
}

// Graph and tables take what is left of the window.
function shareRoom() {
  const room = `${Math.floor(innerHeight - byId("details").offsetTop - 16)}px`;
  if (byId("details").style.getPropertyValue("--room") === room) return;
  byId("details").style.setProperty("--room", room);
  changed("room");
}

function followSizes() {
  const sizeNow = () => `${byId("rows").clientWidth} ${byId("rows").offsetHeight} ${innerHeight} ${devicePixelRatio}`;
  let known = sizeNow();
  const check = () => {
    if (known !== sizeNow()) changed("size");
    known = sizeNow();
    shareRoom();
  };
  const observer = new ResizeObserver(() => requestAnimationFrame(check));
  for (const id of ["rows", "timeline", "advice"]) observer.observe(byId(id));
  addEventListener("resize", check);
}

async function main() {
  startTheme();
  await loadModel();
  [view.from, view.to] = [model.from, model.to];
  palette.assign();
  profile.link();
  showIdentity();
  showAdvice();
  showNotes();
  byId("status").hidden = true;
  document.querySelector("main").hidden = false;

  followAddress();
  search.start();
  timeline.start();
  overview.start();
  plots.start();
  watch([], shareRoom);
  watchSlowly(["range", "selection"], () => profile.update());
  flame.start();
  tables.start();
  byId("show-help").onclick = () => byId("help").showModal();
  addEventListener("keydown", pressKey);
  runWatchers(true);
  followSizes();
  requestAnimationFrame(() => setTimeout(() => performance.mark("drawn")));
}

main().catch((error) => {
  byId("status").hidden = false;
  byId("status").textContent = `This report cannot be shown (${error}). The file may be cut short, or the browser older than 2023.`;
  throw error;
});
