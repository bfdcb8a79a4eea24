// The tabs, and the chosen table: filtered by the search, sorted, and cut to a number of rows.

const ROWS_AT_A_TIME = 100;

const tables = {
  offered: [],
  current: null,
  sortBy: 0,
  isReversed: false,
  limit: ROWS_AT_A_TIME,
  rows: [],

  choose(table) {
    Object.assign(this, { current: table, sortBy: table.sortBy, isReversed: false, limit: ROWS_AT_A_TIME });
    [...byId("tabs").children].forEach((tab, i) => {
      tab.ariaSelected = this.offered[i] === table;
      tab.tabIndex = this.offered[i] === table ? 0 : -1;
    });
    byId("table").scrollTop = 0;
    changed("table");
  },

  // Numbers fall and texts rise. Drawn at once, so that the keyboard keeps its place.
  sort(column) {
    this.isReversed = column === this.sortBy && !this.isReversed;
    this.sortBy = column;
    this.draw();
    byId("table").querySelectorAll("th button")[column].focus();
  },

  heading([name, format], column) {
    const button = element("button", { className: "plain", onclick: () => this.sort(column) }, name);
    const cell = element("th", { className: format ? "" : "text", scope: "col" }, button);
    if (column === this.sortBy) cell.ariaSort = Boolean(format) === this.isReversed ? "ascending" : "descending";
    return cell;
  },

  cell([, format], row, column) {
    const value = row.cells[column];
    if (!format) {
      const isButton = column === 0 && row.action;
      const content = isButton ? element("button", { className: "plain", onclick: row.action }, value) : value;
      return element("td", { className: "text", title: value }, column === 0 && row.colour && swatch(row.colour), content);
    }
    const { low, high } = value instanceof Figure ? value : new Figure(value);
    const bounds = Number.isFinite(+value) ? [...new Set([format(low, row), format(high, row)])] : ["–"];
    const cell = element("td", {}, bounds.join(" to "));
    Object.assign(cell.dataset, { value: +value, low, high });
    if (format === formatPercent) {
      cell.className = "share";
      cell.style.setProperty("--share", `${100 * value}%`);
    }
    return cell;
  },

  caption() {
    const isCut = ({ cells }) => cells.some((cell) => cell instanceof Figure && cell.low < cell.high);
    const bounds = this.current !== functionsTable && this.rows.some(isCut);
    const found = search.rows ? `Of the ${counted(view.rows.length, "row")} found. ` : "";
    return found + this.current.caption + (bounds ? " The range cuts through summed events, so some figures are bounds." : "");
  },

  draw() {
    const columns = this.current.columns();
    const isText = (column) => !columns[column]?.[1];
    const isFound = ({ cells }) => columns.some((_, column) => isText(column) && search.matches(cells[column]));
    const filters = search.query && !search.rows;
    const found = filters ? this.rows.filter(isFound) : [];
    const rows = found.length ? found : this.rows;
    const collator = new Intl.Collator("en", { numeric: true });
    const compare = isText(this.sortBy) ? collator.compare : (a, b) => (+b || 0) - (+a || 0);
    rows.sort((a, b) => compare(a.cells[this.sortBy], b.cells[this.sortBy]) * (this.isReversed ? -1 : 1));

    const body = rows.slice(0, this.limit).map((row) => element("tr", {}, ...columns.map((each, i) => this.cell(each, row, i))));
    const head = element("tr", {}, ...columns.map((each, i) => this.heading(each, i)));
    const showMore = () => {
      this.limit += 5 * ROWS_AT_A_TIME;
      this.draw();
      byId("table").focus();
    };
    const more = rows.length > this.limit && element("button", { onclick: showMore }, `Show more of the ${formatCount(rows.length)} rows`);
    const table = element("table", {}, element("thead", {}, head), element("tbody", {}, ...body));
    byId("table").replaceChildren(...[this.current.figure?.(), table, more].filter(Boolean));
    const filter = !filters ? "" : found.length ? `${formatCount(found.length)} of ${formatCount(this.rows.length)} match. ` : "No match here. ";
    const nothing = search.isBlurred
      ? "These threads share their rows with others, and are summed with them. Make a report with --process or --thread."
      : "Nothing in this range and these rows.";
    byId("table-caption").textContent = rows.length ? filter + this.caption() : nothing;
  },

  // Returns whether the key was one of ours.
  press({ key }) {
    const step = { ArrowRight: 1, ArrowLeft: -1 }[key];
    if (!step) return false;
    const index = (this.offered.indexOf(this.current) + step + this.offered.length) % this.offered.length;
    this.choose(this.offered[index]);
    byId("tabs").children[index].focus();
    return true;
  },

  start() {
    this.offered = TABLES.filter((table) => table.isOffered());
    if (!this.offered.length) this.offered = [summaryTable];
    for (const table of this.offered)
      byId("tabs").append(element("button", { className: "plain", role: "tab", onclick: () => this.choose(table) }, table.name));
    // A profile of MPI has its calls only as totals.
    const ofJob = model.threads.some((row) => row.calls.length) ? summaryTable : callsTable;
    this.choose(model.ranks.length && this.offered.includes(ofJob) ? ofJob : this.offered[0]);
    const topics = ["range", "selection", "table", "theme"];
    watchSlowly(topics, () => (this.rows = search.isBlurred ? [] : this.current.rows()));
    watchSlowly([...topics, "search"], () => this.draw());
  },
};
