"use strict";

// A query word matches at the start of a word only: "art" finds "artist", but not "party".
function compileQuery(query) {
  const words = query.split(/[\s,]+/).filter(Boolean);
  const escape = (word) => word.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&");
  return words.map((word) => new RegExp(`(?<![\\p{L}\\p{M}\\p{N}])${escape(word)}`, "iu"));
}

function decodeCsv(address) {
  const bytes = Uint8Array.from(atob(address.split(",")[1]), (character) => character.charCodeAt(0));
  return new TextDecoder().decode(bytes).match(/(?:"[^"]*"|[^"\n])*\n/g);
}

// Sorting, filtering and expansion of one table. A row and its details share one <tbody>.
class TableView {
  constructor(element) {
    this.element = element;
    this.table = element.querySelector("table");
    this.searchInput = element.querySelector("[type=search]") ?? { value: "" };
    this.hideMutedInput = element.querySelector("[type=checkbox]") ?? { checked: false };
    this.moreButton = element.querySelector(".more");
    this.downloadLink = element.querySelector("[download]");
    this.visibleCount = Number(element.dataset.visible);
    this.showsAll = false;
    this.headings = [...this.table.tHead.rows[0].cells];
    this.rows = [...this.table.tBodies].map((body, index) => this.readRow(body, index));
    element.classList.toggle("stacked", this.headings.length > 3);
    element.addEventListener("input", () => this.applyFilters());
    element.addEventListener("click", ({ target }) => this.handleClick(target));
    this.applyFilters();
  }

  readRow(body, index) {
    const cells = [...body.rows[0].cells];
    cells.forEach((cell, column) => (cell.dataset.heading = this.headings[column].textContent));
    const textCells = cells.filter((cell, column) => column === 0 || !cell.matches(".number"));
    const text = textCells.map((cell) => cell.textContent).join(" ");
    const terms = [...body.querySelectorAll(".terms li > span")].map((term) => term.textContent);
    return { body, index, cells, text, terms, labelCell: body.querySelector(".long") ?? textCells.at(-1) };
  }

  applyFilters() {
    const patterns = compileQuery(this.searchInput.value);
    this.matches = [];
    for (const row of this.rows) {
      const remaining = patterns.filter((pattern) => !pattern.test(row.text));
      const terms = remaining.map((pattern) => row.terms.find((term) => pattern.test(term)));
      const isMatch = terms.every(Boolean) && !(this.hideMutedInput.checked && row.body.matches(".muted"));
      if (isMatch) this.matches.push(row);
      row.body.hidden = !isMatch || (!this.showsAll && this.matches.length > this.visibleCount);
      // Name the terms that match but are visible only when the row is expanded.
      if (isMatch && terms.length) row.labelCell.dataset.match = terms.join(", ");
      else delete row.labelCell.dataset.match;
    }
    const count = this.matches.length;
    this.moreButton.hidden = count <= this.visibleCount;
    this.moreButton.textContent = this.showsAll ? `Show the first ${this.visibleCount}` : `Show all ${count}`;
    const status = count < this.rows.length ? `${count} of ${this.rows.length} rows match.` : "";
    this.element.querySelector(".count").textContent = status;
    this.updateDownload();
  }

  // The records are the embedded file's own, so formulas stay escaped.
  updateDownload() {
    const isComplete = this.matches.length === this.rows.length && this.matches.every((row, i) => row.index === i);
    if (isComplete && !this.records) return;
    this.records ??= decodeCsv(this.downloadLink.href);
    const text = this.records[0] + this.matches.map((row) => this.records[row.index + 1]).join("");
    this.downloadLink.href = `data:text/csv;charset=utf-8,${encodeURIComponent(text)}`;
  }

  sortBy(heading) {
    const isNumeric = heading.matches(".number");
    const previous = heading.getAttribute("aria-sort");
    const sign = (previous ? previous === "ascending" : isNumeric) ? -1 : 1;
    const getText = (row) => row.cells[heading.cellIndex].textContent;
    const getNumber = (row) => Number(row.cells[heading.cellIndex].dataset.order.replace("inf", "Infinity"));
    const collator = new Intl.Collator(undefined, { numeric: true });
    this.rows.sort((a, b) => {
      if (!isNumeric) return sign * collator.compare(getText(a), getText(b));
      // Missing values go last in either direction.
      return isNaN(getNumber(a)) - isNaN(getNumber(b)) || sign * (getNumber(a) - getNumber(b)) || 0;
    });
    for (const other of this.headings) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", sign < 0 ? "descending" : "ascending");
    this.table.append(...this.rows.map((row) => row.body));
    this.applyFilters();
  }

  handleClick(target) {
    const body = target.closest("tbody");
    if (target.closest("th")) {
      this.sortBy(target.closest("th"));
    } else if (target === this.moreButton) {
      this.showsAll = !this.showsAll;
      this.applyFilters();
      if (!this.showsAll) this.element.scrollIntoView();
    } else if (target.matches(".read-on")) {
      target.previousSibling.hidden = false;
      target.remove();
    } else if (body?.rows[1] && !target.closest(".details, a")) {
      // The click that ends a selection of the row's own text is no request to toggle it.
      const selection = getSelection();
      const isSelecting = !selection.isCollapsed && body.rows[0].contains(selection.anchorNode);
      if (target.closest(".opener") || !isSelecting) setExpanded(body, body.rows[1].hidden);
    }
  }

  revealRow(body) {
    if (!this.matches.some((row) => row.body === body)) {
      this.searchInput.value = "";
      this.hideMutedInput.checked = false;
      this.applyFilters();
    }
    this.showsAll ||= body.hidden;
    this.applyFilters();
    setExpanded(body, true);
  }

  getState() {
    const expanded = this.rows.filter(({ body }) => body.rows[1]?.hidden === false).map((row) => row.index);
    const { searchInput, hideMutedInput, showsAll } = this;
    return { query: searchInput.value, hidesMuted: hideMutedInput.checked, showsAll, expanded };
  }

  setState({ query, hidesMuted, showsAll, expanded }) {
    this.searchInput.value = query;
    this.hideMutedInput.checked = hidesMuted;
    this.showsAll = showsAll;
    for (const row of this.rows) setExpanded(row.body, expanded.includes(row.index));
    this.applyFilters();
  }
}

function setExpanded(body, isExpanded) {
  if (!body.rows[1]) return;
  body.rows[1].hidden = !isExpanded;
  body.querySelector(".opener").setAttribute("aria-expanded", isExpanded);
}

const views = [...document.querySelectorAll(".table")].map((element) => new TableView(element));

// Each history entry holds the tables' state and the scroll position, which Back and Forward restore.
function saveState() {
  history.replaceState({ tables: views.map((view) => view.getState()), scrollY }, "");
}

function restoreState() {
  if (history.state?.tables.length !== views.length) return revealTarget();
  views.forEach((view, index) => view.setState(history.state.tables[index]));
  scrollTo(0, history.state.scrollY);
}

function revealTarget() {
  const target = document.getElementById(decodeURIComponent(location.hash.slice(1)));
  if (!target) return;
  views.find((view) => view.table.contains(target))?.revealRow(target);
  target.scrollIntoView();
  saveState();
}

document.addEventListener("click", ({ target }) => {
  saveState();
  // A link to the current address adds no history entry.
  if (target.closest("a")?.href === location.href) revealTarget();
});
document.addEventListener("input", saveState);
addEventListener("popstate", restoreState);
restoreState();
