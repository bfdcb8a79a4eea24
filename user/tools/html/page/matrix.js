// Who sent how much to whom: senders from top to bottom, receivers from left to right.

const MATRIX_SIDE = 200;
const MATRIX_MARGIN = 20;

function drawMatrix(pairs) {
  const { ranks } = model;
  const place = new Map(ranks.map((group, i) => [group, i]));
  const cell = MATRIX_SIDE / ranks.length;
  const most = pairs.reduce((largest, { bytes }) => Math.max(largest, bytes), 1);
  const canvas = element("canvas", { role: "img", ariaLabel: "Data sent between ranks" });
  const context = prepareCanvas(canvas, MATRIX_SIDE + MATRIX_MARGIN + 170, MATRIX_SIDE + MATRIX_MARGIN);
  const shade = (share) => blend(theme.accent, theme.grid, 0.15 + 0.85 * share);
  fillBox(context, theme.grid, MATRIX_MARGIN, MATRIX_MARGIN, MATRIX_SIDE, MATRIX_SIDE);
  const size = cell > 6 ? cell - 1 : Math.max(cell, 1);
  for (const { sender, receiver, bytes } of pairs)
    fillBox(context, shade(bytes / most), MATRIX_MARGIN + place.get(receiver) * cell, MATRIX_MARGIN + place.get(sender) * cell, size, size);
  [1, 0.5, 0].forEach((share, i) => {
    const [x, y] = [MATRIX_SIDE + MATRIX_MARGIN + 16, MATRIX_MARGIN + 18 * i];
    fillBox(context, shade(share), x, y, 12, 12);
    drawText(context, theme.muted, formatBytes(share * most), x + 18, y + 7);
  });
  const extent = `${ranks[0].rank} to ${ranks.at(-1).rank}`;
  drawText(context, theme.muted, `receivers ${extent}`, MATRIX_MARGIN, 9);
  context.rotate(Math.PI / 2);
  drawText(context, theme.muted, `senders ${extent}`, MATRIX_MARGIN, -9);

  canvas.onpointerleave = tooltip.hide;
  canvas.onpointermove = (event) => {
    const { x, y } = pointIn(canvas, event);
    const [from, to] = [y, x].map((at) => ranks[Math.floor((at - MATRIX_MARGIN) / cell)]);
    const pair = pairs.find(({ sender, receiver }) => sender === from && receiver === to);
    tooltip.show(event.clientX, event.clientY, pair ? [
      tooltip.title(`rank ${from.rank} → rank ${to.rank}`),
      tooltip.line(`${counted(pair.count, "message")}, ${formatBytes(pair.bytes)}`),
    ] : []);
  };
  return canvas;
}
