// Messages, from the sender's bar at the time of sending to the receiver's at the time of arrival.

// More than these would hide the bars.
const MOST_ARROWS = 500;

const arrows = {
  shown: [],
  areTooMany: false,

  collect(scroll, height) {
    const middleOf = (row) => lines.ofRow.get(row)?.y + lines.ofRow.get(row)?.height / 2 - scroll;
    this.shown = [];
    for (const sender of byId("arrows").checked ? model.threads : []) {
      const { messages } = sender;
      const y0 = middleOf(sender);
      for (let i = messages.firstReaching(view.from); i < messages.length && messages.start[i] <= view.to; i++) {
        const receiver = model.rowOfLocation.get(messages.key[i]);
        const y1 = middleOf(receiver);
        if (!(Math.max(y0, y1) >= 0 && Math.min(y0, y1) <= height) || messages.end[i] < view.from) continue;
        const [x0, x1] = [geometry.xOf(messages.start[i]), geometry.xOf(messages.end[i])];
        if (this.shown.push({ x0, y0, x1, y1, sender, receiver, i }) > MOST_ARROWS) return;
      }
    }
  },

  draw(context, scroll, height) {
    this.collect(scroll, height);
    this.areTooMany = this.shown.length > MOST_ARROWS;
    if (this.areTooMany) this.shown = [];
    context.save();
    context.beginPath();
    context.rect(geometry.left, 0, geometry.width, height);
    context.clip();
    context.strokeStyle = context.fillStyle = theme.arrow;
    context.globalAlpha = this.shown.length > 150 ? 0.45 : 0.8;
    for (const { x0, y0, x1, y1, sender, i } of this.shown) {
      const angle = Math.atan2(y1 - y0, x1 - x0);
      context.setLineDash(sender.messages.summed[i] && x1 - x0 < 1e5 ? [4, 3] : []);
      context.beginPath();
      context.moveTo(x0, y0);
      context.lineTo(x1, y1);
      context.stroke();
      context.beginPath();
      context.arc(x0, y0, 1.6, 0, 2 * Math.PI);
      context.moveTo(x1, y1);
      for (const turn of [-0.38, 0.38]) context.lineTo(x1 - 7 * Math.cos(angle + turn), y1 - 7 * Math.sin(angle + turn));
      context.fill();
    }
    context.restore();
  },

  near({ x, y }) {
    let [best, least] = [null, 4];
    for (const arrow of this.shown) {
      const [dx, dy] = [arrow.x1 - arrow.x0, arrow.y1 - arrow.y0];
      const along = clamp(((x - arrow.x0) * dx + (y - arrow.y0) * dy) / (dx * dx + dy * dy || 1), 0, 1);
      const distance = Math.hypot(arrow.x0 + along * dx - x, arrow.y0 + along * dy - y);
      if (distance < least) [best, least] = [arrow, distance];
    }
    return best;
  },

  describe({ sender, receiver, i }) {
    const { start, end, amount, count } = sender.messages;
    return [
      tooltip.title(`${counted(count[i], "message")}, ${formatQuantity(amount[i], "B")}`),
      tooltip.line(`from ${sender.title}`),
      tooltip.line(`to ${receiver.title}`),
      tooltip.aside(describeStretch(start[i], end[i])),
      sender.messages.summed[i] && tooltip.aside("Messages are summed here, and lie somewhere in this time."),
    ];
  },
};
