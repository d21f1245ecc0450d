// A table whose columns are data, sorted by a click on a heading.
import { button, fill, h } from "./dom.js";
import { formatCount } from "./format.js";

const ROWS_AT_ONCE = 100;

/**
 * Missing values come last in either direction.
 * @param {number | string} a
 * @param {number | string} b
 * @param {number} direction
 */
function compareValues(a, b, direction) {
  const missing = Number(Number.isNaN(a)) - Number(Number.isNaN(b));
  return missing || direction * (Number(a > b) - Number(a < b));
}

/** @template T */
export class Table {
  /**
   * @param {Column<T>[]} columns
   * @param {{choose?: (item: T) => void, isChosen?: (item: T) => boolean, sortedBy?: string}} options
   */
  constructor(columns, options = {}) {
    this.columns = columns;
    this.options = options;
    this.sorted = columns.find(({ title }) => title === options.sortedBy);
    this.direction = -1;
    this.limit = ROWS_AT_ONCE;
    /** @type {T[]} */
    this.items = [];
    /** @type {Map<HTMLElement, T>} */
    this.lines = new Map();
    this.headings = columns.map((column) => this.heading(column));
    this.body = h("tbody");
    this.more = button(null, () => {
      this.limit *= 10;
      this.show(this.items);
    });
    const head = h("thead", {}, h("tr", {}, this.headings));
    this.node = h("div", { class: "scroll" }, h("table", {}, head, this.body), this.more);
  }

  /** @param {Column<T>} column */
  heading(column) {
    const sort = () => {
      this.direction = this.sorted === column ? -this.direction : column.isText ? 1 : -1;
      this.sorted = column;
      this.show(this.items);
    };
    const attributes = { class: column.isText ? "text" : "", title: column.hint ?? "" };
    return h("th", attributes, column.sortBy ? button(column.title, sort) : column.title);
  }

  /** @param {T} item */
  line(item) {
    const { choose } = this.options;
    const parts = this.columns.map(({ isText, cell }) =>
      h("td", isText ? { class: "text" } : {}, cell(item)),
    );
    const node = h("tr", choose ? { tabindex: 0 } : {}, parts);
    if (!choose) return node;
    node.addEventListener("click", () => choose(item));
    node.addEventListener("keydown", (event) => event.key === "Enter" && choose(item));
    return node;
  }

  /** @param {T[]} items */
  show(items) {
    const key = this.sorted?.sortBy;
    const ordered = key
      ? [...items].sort((a, b) => compareValues(key(a), key(b), this.direction))
      : items;
    this.items = items;
    this.lines = new Map(ordered.slice(0, this.limit).map((item) => [this.line(item), item]));
    fill(this.body, [...this.lines.keys()]);
    fill(this.more, `Show more of the ${formatCount(items.length)} rows`).hidden =
      items.length <= this.limit;
    this.columns.forEach((column, i) => {
      const order = this.direction > 0 ? "ascending" : "descending";
      this.headings[i].setAttribute("aria-sort", column === this.sorted ? order : "none");
    });
    this.markChosen();
    return this.node;
  }

  markChosen() {
    const { isChosen } = this.options;
    if (isChosen)
      for (const [node, item] of this.lines)
        node.setAttribute("aria-selected", String(isChosen(item)));
  }
}

/**
 * A column of numbers.
 * @template T
 * @param {string} title
 * @param {(item: T) => number | null} value
 * @param {(value: number) => Content} format
 * @param {string} [hint]
 * @returns {Column<T>}
 */
export function numberColumn(title, value, format, hint) {
  return {
    title,
    hint,
    cell: (item) => format(value(item) ?? NaN),
    sortBy: (item) => value(item) ?? NaN,
  };
}

/**
 * A column of text, which shows in full under the pointer.
 * @template T
 * @param {string} title
 * @param {(item: T) => string} text
 * @returns {Column<T>}
 */
export function textColumn(title, text) {
  return {
    title,
    isText: true,
    cell: (item) => h("span", { title: text(item) }, text(item)),
    sortBy: text,
  };
}
