// The top of the page: what was recorded, the advice, and all that the reader should know before trusting it.

const FINDINGS_AT_FIRST = 3;

function showIdentity() {
  const { command, date, version } = model.facts;
  const processes = model.groups.filter((group) => !group.isCpu);
  const threads = sumOf(model.threads, ({ threads: lane }) => Math.max(1, sumOf(lane.count, Number)));
  const hosts = [...model.hosts].filter(Boolean);
  // The command line is the recorder's; the program's own follows its "--".
  const title = command.split(" -- ").slice(1).join(" -- ") || command || "bpftrace-otf2 report";
  document.title = byId("title").textContent = title;
  byId("title").title = command;
  byId("version").textContent = `bpftrace-otf2 ${version}`;
  byId("about").textContent = [
    formatDuration(model.to - model.from),
    model.ranks.length && counted(model.ranks.length, "MPI rank"),
    `${counted(threads, "thread")} in ${formatCount(processes.length)} ${processes.length === 1 ? "process" : "processes"}`,
    hosts.length > 1 ? counted(hosts.length, "host") : hosts[0],
    date && `${new Date(date / 1e6).toISOString().slice(0, 16).replace("T", " ")} UTC`,
  ].filter(Boolean).join("  ·  ");
}

function findingElement({ finding, lost_s: lost, lost_pct: percent, subject, evidence, remedy, see }, index) {
  const share = percent === undefined ? "" : `, ${formatPercent(percent / 100)}`;
  const cost = lost !== undefined && element("span", { className: "lost" }, `${formatDuration(lost * 1e9)} lost${share}`);
  return element("details", { open: index === 0, hidden: index >= FINDINGS_AT_FIRST },
    element("summary", {}, element("b", {}, finding), cost, subject),
    element("p", {}, evidence),
    element("p", {}, element("b", {}, "Remedy: "), remedy, " ", see && element("code", {}, `report ${see}`)));
}

function showAdvice() {
  const { advice, adviceCaption } = model.facts;
  const findings = advice.map(findingElement);
  const showAll = ({ target }) => {
    for (const finding of findings) finding.hidden = false;
    target.remove();
  };
  const rest = findings.length - FINDINGS_AT_FIRST;
  byId("advice").append(element("h2", {}, "Advice"), ...findings);
  if (rest > 0) byId("advice").append(element("button", { className: "plain caption", onclick: showAll }, `${rest} more…`));
  if (!findings.length) byId("advice").append(element("p", { className: "caption" }, adviceCaption || "No findings."));
}

function describeReduction() {
  const spans = model.rows.flatMap((row) => row.lanes.filter((lane) => lane !== row.samples));
  const grain = coarsestGrain([...spans, ...model.metrics.flatMap(({ series }) => series.flatMap(({ lanes }) => lanes))]);
  const kept = sumOf(model.rows, (row) => row.samples.length);
  const parts = [
    grain && `on the busiest rows, events shorter than ${formatDuration(grain)} are summed`,
    kept < model.tree.samples && `${formatCount(kept)} of ${counted(model.tree.samples, "sample")} stand for the others in time`,
    model.facts.rareBelow && `stacks with under ${counted(model.facts.rareBelow, "sample")} are [rare stacks]`,
  ].filter(Boolean);
  return parts.length && `Detail is reduced: ${parts.join("; ")}. ` +
    "Totals of the whole time are exact. For more detail, write a page of a shorter time.";
}

function showNotes() {
  const { warnings, from, to, length, isSelection, unmatched } = model.facts;
  const notes = [
    (from > 0 || to < length) && `This page covers ${formatMoment(from, 1e6)} to ${formatMoment(to, 1e6)} of a recording of ${formatDuration(length)}.`,
    isSelection && "This page holds only the processes, threads, ranks or hosts that were selected.",
    unmatched && `${formatCount(unmatched)} sends or receives lack their other end, and so an arrow.`,
    describeReduction(),
  ];
  for (const text of warnings) byId("notes").append(element("li", { className: "warning" }, `Warning: ${text}`));
  for (const text of notes.filter(Boolean)) byId("notes").append(element("li", {}, text));
}
