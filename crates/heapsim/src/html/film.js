// A recorded run, and its state after any one step.
"use strict";

/**
 * A page is named `RELATION/BLOCK`. Its cells are named `header`, `OFFSET` for a line pointer, and
 * `OFFSET INDEX LEAF` for the entries on one index page that name that line pointer.
 *
 * @typedef {[about: string, map: string]} Header
 * @typedef {[kind: string, to: number, ...fields: string[]]} Line
 * @typedef {[key: string, killed: boolean][]} Entries
 * @typedef {Header | Line | Entries} Cell
 * @typedef {[page: string, name: string, value: Cell | null]} Change
 * @typedef {{number: number, lane: number, name: string | null, line: number | null, sql: string, status: string,
 *   output: string, pins: [lane: number, page: string][], changes: Change[]}} Step
 * @typedef {{title: string, row: string | null, report: string, pages: string[],
 *   slots: [page: string, offset: number][]}} Violation
 * @typedef {{name: string, heap: boolean, standby: boolean}} Relation
 * @typedef {{title: string, checked: boolean, blocks: number, lanes: string[], relations: Relation[], base: Change[],
 *   frames: Step[], violation: Violation | null}} Run
 * @typedef {{offset: number, index: number, leaf: number, key: string, killed: boolean, fate: string}} Entry
 */

/* exported Film */
class Film {
  /** @param {Run} run */
  constructor(run) {
    this.run = run;
    this.at = -1;
    /** @type {Map<string, Map<string, Cell>>} */
    this.pages = new Map();
    /** @type {Change[][]} For each step so far, the changes that take it back. */
    this.undo = [];
    run.base.forEach((change) => this.apply(change));
  }

  /** @param {Change} change @returns {Change} the change that takes it back */
  apply([page, name, value]) {
    const cells = this.pages.get(page) ?? new Map();
    const old = cells.get(name) ?? null;
    if (value === null) cells.delete(name);
    else cells.set(name, value);
    if (cells.size === 0) this.pages.delete(page);
    else this.pages.set(page, cells);
    return [page, name, old];
  }

  /** @param {number} wanted @returns {void} */
  seek(wanted) {
    const target = Math.max(0, Math.min(wanted, this.run.frames.length - 1));
    while (this.at < target) this.undo.push(this.run.frames[++this.at].changes.map((it) => this.apply(it)).reverse());
    for (; this.at > target; this.at--) this.undo.pop()?.forEach((it) => this.apply(it));
  }

  /** @returns {Step} */
  get step() {
    return this.run.frames[this.at];
  }

  /** @returns {Violation | null} the violation, if this is the step that shows it */
  get violation() {
    return this.at === this.run.frames.length - 1 ? this.run.violation : null;
  }

  /** @param {string} page @returns {Relation} */
  relation(page) {
    return this.run.relations[parseInt(page)];
  }

  /** @param {string} page @returns {string} */
  title(page) {
    const { name, standby } = this.relation(page);
    return `${name} block ${page.split("/")[1]}${standby ? " on the standby" : ""}`;
  }

  /** @param {string} page @returns {string[]} the connections that pin it */
  pinners(page) {
    return [...new Set(this.step.pins.filter((pin) => pin[1] === page).map((pin) => this.run.lanes[pin[0]]))];
  }

  /** @returns {Map<string, Map<string, Cell | null>>} by page, the cells that this step changed, as they were */
  before() {
    const pages = new Map();
    for (const [page, name, old] of this.undo[this.at]) pages.set(page, (pages.get(page) ?? new Map()).set(name, old));
    return pages;
  }

  /**
   * The entries that name a heap page, with those that this step removed. One that only moved to another leaf has
   * not changed.
   * @param {string} page @param {Map<string, Cell | null>} before @returns {Entry[]}
   */
  entries(page, before) {
    /** @param {Iterable<[string, Cell | null]>} cells @param {string} fate @returns {Entry[]} */
    const list = (cells, fate) =>
      [...cells].flatMap(([name, cell]) => {
        const [offset, index, leaf] = name.split(" ").map(Number);
        if (leaf === undefined || cell === null) return [];
        const entries = /** @type {Entries} */ (cell);
        return entries.map(([key, killed]) => ({ offset, index, leaf, key, killed, fate: before.has(name) ? fate : "" }));
      });
    /** @param {Entry} entry @returns {string} */
    const identity = (entry) => `${entry.offset} ${entry.index} ${entry.key}`;
    const removed = new Map(list(before, "removed").map((entry) => [identity(entry), entry]));
    const present = list(this.pages.get(page) ?? [], "added");
    for (const entry of present.filter((it) => it.fate)) {
      const old = removed.get(identity(entry));
      removed.delete(identity(entry));
      if (old) entry.fate = old.killed === entry.killed ? "" : entry.killed ? "killed" : "revived";
    }
    return [...present, ...removed.values()].sort((a, b) => a.index - b.index);
  }
}
