/** Sorts and filters a table, and keeps a long one short until the reader asks for the rest. */
class TableView {
  static FIRST_ROWS = 25;

  /** A row that stands for a path is searched as that path is in `tree`. */
  constructor(container, tree) {
    this.tree = tree;
    this.body = container.querySelector("tbody");
    this.headers = [...container.querySelectorAll("th")];
    this.rows = [...this.body.rows];
    this.noun = container.dataset.noun;
    this.input = container.querySelector("input");
    this.status = container.querySelector("output");
    this.more = container.querySelector(".more");
    this.limit = this.rows.length > 1.5 * TableView.FIRST_ROWS ? TableView.FIRST_ROWS : Infinity;
    for (const header of this.headers) {
      const button = document.createElement("button");
      button.type = "button";
      button.append(...header.childNodes);
      button.addEventListener("click", () => this.sortBy(header));
      header.append(button);
    }
    this.input.addEventListener("input", () => this.draw());
    this.more.addEventListener("click", () => this.showAll());
    this.draw();
  }

  /** Figures go largest first, and text from A; a second choice reverses. Blanks stay last. */
  sortBy(header) {
    const isNumber = header.classList.contains("number");
    const before = header.getAttribute("aria-sort");
    const descending = before ? before === "ascending" : isNumber && header.cellIndex > 0;
    for (const other of this.headers) other.removeAttribute("aria-sort");
    header.setAttribute("aria-sort", descending ? "descending" : "ascending");
    const compare = isNumber ? (a, b) => a - b : new Intl.Collator("en", { numeric: true }).compare;
    const key = (row) => {
      const cell = row.cells[header.cellIndex];
      if (!isNumber) return cell.textContent;
      return cell.dataset.value || (cell.textContent.match(/-?[\d.]+/)?.[0] ?? "");
    };
    this.rows.sort((first, second) => {
      const [a, b] = [key(first), key(second)];
      if (a === "" || b === "") return (a === "") - (b === "");
      return descending ? compare(b, a) : compare(a, b);
    });
    this.body.append(...this.rows);
    this.draw();
  }

  showAll() {
    this.limit = Infinity;
    this.draw();
    this.input.focus({ preventScroll: true });
  }

  termsOf(row) {
    const texts = [...row.cells].filter((cell) => !cell.matches(".number"));
    const { path } = row.dataset;
    if (path && this.tree) return this.tree.termsOf(path);
    return texts.map((cell) => cell.textContent);
  }

  /** Mark the cell that matched. A match that no cell shows is written under the row's rule. */
  static mark(row, term) {
    const shows = (cell) => plain(cell.textContent).includes(plain(term));
    const cell = /^Path \d+$/.test(term) ? row.cells[0] : [...row.cells].find(shows);
    (cell ?? row.cells[1]).classList.add("match");
    if (!cell) row.cells[1].dataset.match = term;
  }

  /** On a narrow screen each row is a card, and each cell is under its title. */
  static label(row) {
    const titles = row.closest("table").tHead.rows[0].cells;
    for (const cell of row.cells) cell.dataset.title = titles[cell.cellIndex].textContent;
  }

  draw() {
    const query = this.input.value.trim();
    for (const cell of this.body.querySelectorAll(".match")) {
      cell.classList.remove("match");
      delete cell.dataset.match;
    }
    const terms = query ? search(this.rows, (row) => this.termsOf(row), query) : null;
    const found = terms ? [...terms.keys()] : this.rows;
    const rank = new Map(found.map((row, index) => [row, index]));
    for (const row of this.rows) {
      row.hidden = !rank.has(row);
      row.classList.toggle("beyond", rank.get(row) >= this.limit);
    }
    for (const row of found.slice(0, this.limit)) {
      TableView.label(row);
      if (terms) TableView.mark(row, terms.get(row));
    }
    this.more.hidden = found.length <= this.limit;
    this.more.textContent = `Show all ${spell(found.length)} ${this.noun}`;
    const all = `${spell(this.rows.length)} ${this.noun}`;
    this.status.textContent = query ? `${spell(found.length)} of ${all} match “${query}”` : all;
    this.status.parentElement.classList.toggle("filtering", Boolean(query));
  }
}
