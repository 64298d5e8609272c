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
      return isNumber ? cell.dataset.value : cell.textContent;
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

  draw() {
    const query = this.input.value;
    const termsOf = (row) =>
      row.dataset.path
        ? this.tree.termsOf(row.dataset.path)
        : [...row.cells].map((cell) => cell.textContent).join("|");
    const found = query.trim() ? search(this.rows, termsOf, query) : this.rows;
    const rank = new Map(found.map((row, index) => [row, index]));
    for (const row of this.rows) {
      row.hidden = !rank.has(row);
      row.classList.toggle("beyond", rank.get(row) >= this.limit);
    }
    this.more.hidden = found.length <= this.limit;
    this.more.textContent = `Show all ${spell(found.length)} ${this.noun}`;
    const part = found.length < this.rows.length ? `${spell(found.length)} of ` : "";
    this.status.textContent = `${part}${spell(this.rows.length)} ${this.noun}`;
  }
}
