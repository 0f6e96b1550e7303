// Drawing one heap page. Whatever came from the user's SQL is only ever put in as text.

const ROW_HEIGHT = 22;
const GUTTER = 64;
/** A page with more line pointers than this shows only those around what matters, until all are asked for. */
const FEW_LINES = 48;
const FIELDS = ["xmin", "xmax", "next", "flags", "row"];

/** @param {string} tag @param {string} classes @param {(Node | string)[]} children @returns {HTMLElement} */
function element(tag, classes, ...children) {
  const made = document.createElement(tag);
  made.className = classes;
  made.append(...children);
  return made;
}

/** @param {string} label @param {string} classes @param {() => void} act @returns {HTMLElement} */
function button(label, classes, act) {
  const made = element("button", classes, label);
  made.addEventListener("click", act);
  return made;
}

/** @param {string} tag @param {Record<string, string | number>} attributes @returns {SVGElement} */
function shape(tag, attributes) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, String(value));
  return made;
}

/**
 * An arrow for each link between two of the lines shown. Arrows that overlap get different tracks.
 * @param {(number | null)[]} rows the offset in each row @param {Map<number, Line>} lines @returns {SVGElement}
 */
function drawArrows(rows, lines) {
  const svg = shape("svg", { class: "arrows", width: GUTTER, height: (rows.length + 1) * ROW_HEIGHT });
  const rowOf = new Map(rows.map((offset, at) => [offset, at]));
  const links = [...lines].flatMap(([offset, [kind, to]]) => {
    const [from, end] = [rowOf.get(offset), rowOf.get(to)];
    return from === undefined || end === undefined ? [] : [{ kind, from, end, top: Math.min(from, end) }];
  });
  /** @type {number[]} The last row that each track is taken for. */
  const tracks = [];
  for (const { kind, from, end, top } of links.sort((a, b) => a.top - b.top)) {
    const free = tracks.findIndex((last) => last <= top);
    const track = free < 0 ? tracks.length : free;
    tracks[track] = Math.max(from, end);
    // An arrow leaves and arrives on the side of a row that faces its other end.
    const side = Math.sign(end - from) * 3;
    const [x, y1, y2] = [GUTTER - 16 - (track % 8) * 6, (from + 1.5) * ROW_HEIGHT + side, (end + 1.5) * ROW_HEIGHT - side];
    const turn = (/** @type {number} */ y) => `Q${x} ${y} ${x} ${y + side * 2}V${y2 - side * 2}Q${x} ${y2} ${x + 6} ${y2}`;
    svg.append(
      shape("path", { class: `arrow ${kind}`, d: `M${GUTTER} ${y1}H${x + 6}${turn(y1)}H${GUTTER - 5}` }),
      shape("path", { class: `tip ${kind}`, d: `M${GUTTER} ${y2}l-7 -3.5v7z` }),
    );
  }
  return svg;
}

/**
 * The offsets to show, with `null` for each gap: those that matter, their chains and their neighbours.
 * @param {number[]} all @param {number[]} important @param {Map<number, Line>} lines @returns {(number | null)[]}
 */
function chooseRows(all, important, lines) {
  const shown = new Set(important.slice(0, FEW_LINES / 2));
  const sources = new Map([...lines].map(([offset, line]) => [line[1], offset]));
  for (const offset of shown) {
    for (const other of [lines.get(offset)?.[1], sources.get(offset)]) if (other && shown.size < 2 * FEW_LINES) shown.add(other);
  }
  /** @param {number} offset @returns {boolean} */
  const isShown = (offset) => offset <= (shown.size ? 2 : FEW_LINES) || [-1, 0, 1].some((by) => shown.has(offset + by));
  return all.flatMap((offset) => (isShown(offset) ? [offset] : isShown(offset - 1) ? [null] : []));
}

/** @param {Film} film @param {string} page @param {Entry} entry @returns {HTMLElement} */
function drawEntry(film, page, { index, leaf, key, killed, fate }) {
  const pinners = film.pinners(`${index}/${leaf}`);
  const name = film.run.relations[index].name;
  const chip = element("span", `entry hue${index % 6} ${fate} ${killed ? "dead" : ""}`, `← ${name} ${key}`);
  if (pinners.length) chip.append(element("span", "pin", "pin"));
  const notes = [killed && "killed", fate && `${fate} by this step`, pinners.length && `pinned by ${pinners.join(", ")}`];
  chip.title = [`from ${name} block ${leaf} to ${film.title(page)}`, ...notes.filter(Boolean)].join("; ");
  return chip;
}

/** @param {Line | undefined} line @param {Line | null | undefined} old @returns {HTMLElement[]} */
function drawFields(line, old) {
  const fields = line ? /** @type {string[]} */ (line.slice(2)) : ["no such line pointer"];
  return fields.map((text, at) => {
    const was = old && old.length === line?.length ? old[at + 2] : text;
    const cell = element("td", was === text ? "" : "differs", text);
    if (was !== text) cell.title = `was ${was || "empty"}`;
    if (fields.length === 1) cell.setAttribute("colspan", String(FIELDS.length));
    return cell;
  });
}

/* exported drawPage */
/**
 * @param {Film} film @param {string} page @param {Map<string, Cell | null>} before what this step changed of it
 * @param {boolean} showsAll @param {() => void} showAll @returns {HTMLElement}
 */
function drawPage(film, page, before, showsAll, showAll) {
  const cells = film.pages.get(page) ?? new Map();
  const [about, map] = /** @type {Header} */ (cells.get("header") ?? ["does not exist", "none"]);
  const old = /** @type {Header | null | undefined} */ (before.get("header"));
  const heading = element(
    "h2",
    "",
    film.title(page),
    element("span", `map ${map.replace(" ", "-")} ${old && old[1] !== map ? "differs" : ""}`, `map: ${map}`),
    ...film.pinners(page).map((name) => element("span", "pin", `pinned by ${name}`)),
    element("small", old && old[0] !== about ? "differs" : "", about),
  );

  /** @type {Map<number, Line>} */
  const lines = new Map([...cells].filter(([name]) => Number(name)).map(([name, line]) => [Number(name), line]));
  /** @type {Map<number, Entry[]>} */
  const entries = new Map();
  for (const entry of film.entries(page, before)) entries.set(entry.offset, [...(entries.get(entry.offset) ?? []), entry]);
  const guilty = (film.violation?.slots ?? []).filter((slot) => slot[0] === page).map((slot) => slot[1]);
  const all = [...new Set([...lines.keys(), ...entries.keys(), ...guilty])].sort((a, b) => a - b);
  const changed = all.filter((it) => before.has(String(it)) || entries.get(it)?.some((entry) => entry.fate));
  const rows = showsAll || all.length <= FEW_LINES ? all : chooseRows(all, [...guilty, ...changed], lines);

  const drawRow = (/** @type {number | null} */ offset) => {
    if (offset === null) {
      const gap = element("td", "", button(`show all ${all.length} line pointers`, "link", showAll));
      gap.setAttribute("colspan", String(FIELDS.length + 1));
      return element("tr", "gap", element("td", "", "⋮"), gap);
    }
    const line = lines.get(offset);
    const marks = `${before.has(String(offset)) ? "changed" : ""} ${guilty.includes(offset) ? "guilty" : ""}`;
    return element(
      "tr",
      `${line?.[0] ?? "unused"} ${marks}`,
      element("td", "offset", String(offset)),
      ...drawFields(line, /** @type {Line | null | undefined} */ (before.get(String(offset)))),
      element("td", "", ...(entries.get(offset) ?? []).map((entry) => drawEntry(film, page, entry))),
    );
  };
  const names = element("tr", "", ...["lp", ...FIELDS, "index entries"].map((name) => element("th", "", name)));
  const table = element("table", "", names, ...rows.map(drawRow));
  return element("section", "card page", heading, element("div", "lines", drawArrows(rows, lines), table));
}
