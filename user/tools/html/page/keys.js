// The keyboard: first for the part that has the focus, then for the whole page.

const PAN_SHARE = 0.15;
const ZOOM_FACTOR = 1.5;

const PAGE_KEYS = [
  [["w", "+", "="], () => view.zoom(1 / ZOOM_FACTOR)],
  [["s", "-"], () => view.zoom(ZOOM_FACTOR)],
  [["a", "arrowleft"], () => view.pan(-PAN_SHARE * view.span)],
  [["d", "arrowright"], () => view.pan(PAN_SHARE * view.span)],
  [["0"], () => view.reset()],
  [["backspace"], () => view.back()],
  [["/"], () => { byId("search").focus(); byId("search").select(); }],
  [["n"], ({ shiftKey }) => search.jump(shiftKey ? -1 : 1)],
  [["f"], () => byId("fit").click()],
  [["t"], toggleTheme],
  [["?"], () => byId("help").showModal()],
  [["escape"], () => (search.query ? search.set("") : view.select([]))],
];

function pressKey(event) {
  const isTyping = event.target.matches("select, input:not([type=checkbox])");
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey || byId("help").open) return;
  const parts = { rows: timeline, "flame-frame": flame, tabs: tables };
  tooltip.hide();
  if (parts[event.target.closest("#rows, #flame-frame, #tabs")?.id]?.press(event)) return event.preventDefault();
  const [, act] = PAGE_KEYS.find(([keys]) => keys.includes(event.key.toLowerCase())) ?? [];
  if (!act) return;
  event.preventDefault();
  act(event);
}
