// Builds elements from API messages. Record text is only ever inserted as text nodes.

import { getRecordKey } from "./api.js";

export const ANSWER_NAMES = {
  ANSWER_MATCH: "Match",
  ANSWER_NON_MATCH: "No match",
  ANSWER_UNSURE: "Unsure",
};
const PURPOSES = {
  PURPOSE_CONFLICT: "Its label contradicts others.",
  PURPOSE_UNDECIDED: "The answers so far decide nothing.",
  PURPOSE_SUSPECT: "Its label may be a mistake.",
  PURPOSE_SPLIT: "A non-match would split a cluster.",
  PURPOSE_MERGE: "A match would merge two clusters.",
  PURPOSE_DISAGREEMENT: "A machine labeler and the model disagree.",
  PURPOSE_BAND: "The model is unsure.",
};

export function createElement(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

export const formatCount = (count, noun) =>
  `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const joinSegments = ({ segments = [] } = {}) => segments.map(({ text }) => text).join("");

function createTable(className, headings, rows) {
  const cells = headings.map((heading) =>
    createElement("th", { scope: "col" }, ...[heading].flat()),
  );
  const head = createElement("thead", {}, createElement("tr", {}, ...cells));
  return createElement("table", { className }, head, createElement("tbody", {}, ...rows));
}

function renderValue(value, record) {
  const parts = (value?.segments ?? []).map(({ text, mark }) =>
    mark === "MARK_SAME" ? text : createElement("mark", { className: mark }, text),
  );
  if (value?.truncated)
    parts.push(record.values?.[value.column]?.slice(joinSegments(value).length) ?? "…");
  return createElement(
    "td",
    { dir: "auto" },
    ...(parts.length ? parts : [createElement("small", {}, "—")]),
  );
}

export function renderPair({ pair, purpose, clusters = [] }, tables, earlierAnswer) {
  const records = [pair.left, pair.right];
  const rows = (pair.diff ?? []).map(({ name, left, right, relation }) => {
    const cells = [renderValue(left, pair.left), renderValue(right, pair.right)];
    return createElement(
      "tr",
      { className: relation },
      createElement("th", { scope: "row" }, name),
      ...cells,
    );
  });
  const headings = records.map(({ table, id }) => [
    getTableTitle(tables.find(({ name }) => name === table)),
    createElement("small", {}, ` ${id}`),
  ]);
  const notes = [
    PURPOSES[purpose],
    earlierAnswer && `Your answer: ${ANSWER_NAMES[earlierAnswer]}.`,
  ];
  const askedKeys = new Set(records.map(getRecordKey));
  const isAsked = (record) => askedKeys.has(getRecordKey(record));
  const ownClusters = clusters.filter(
    ({ records = [], size }) => size > 1 && records.some(isAsked),
  );
  if (ownClusters.length) notes.push("The records' clusters are below.");
  return [
    createElement(
      "h1",
      {},
      "Are these the same? ",
      createElement("small", {}, notes.filter(Boolean).join(" ")),
    ),
    createTable("diff", ["", ...headings], rows),
    ...ownClusters.flatMap((cluster) => renderCluster(cluster, tables, isAsked)),
  ];
}

const getTableTitle = (table) => table.displayName ?? table.name;

function renderCluster({ records, size }, tables, isAsked) {
  const askedIds = records
    .filter(isAsked)
    .map(({ id }) => id)
    .join(" and ");
  const count =
    records.length < size ? `${records.length} of ${size} records` : formatCount(size, "record");
  const elements = [
    createElement(
      "h2",
      {},
      `The cluster with ${askedIds} `,
      createElement("small", {}, `(${count})`),
    ),
  ];
  for (const table of tables) {
    const columns = table.columns
      .filter(({ role }) => role !== "COLUMN_ROLE_HIDDEN")
      .map(({ name }) => name);
    const rows = records
      .filter((record) => record.table === table.name)
      .map((record) => {
        const values = [record.id, ...columns.map((name) => record.values[name])];
        const cells = values.map((value) => createElement("td", { dir: "auto" }, value));
        return createElement("tr", { className: isAsked(record) ? "asked" : "" }, ...cells);
      });
    if (!rows.length) continue;
    const content = createTable("", [getTableTitle(table), ...columns], rows);
    elements.push(createElement("div", { className: "cluster" }, content));
  }
  return elements;
}

/** Returns one line of text for each record of `pair`. */
export function summarizePair(pair) {
  return ["left", "right"].map((side) =>
    [pair[side].id, ...(pair.diff ?? []).map((field) => joinSegments(field[side]))]
      .filter(Boolean)
      .join(" · "),
  );
}

export function renderAnswer({ pair, answer }, onclick) {
  const cells = summarizePair(pair).map((text) => createElement("span", { dir: "auto" }, text));
  const name = createElement("strong", { className: answer }, ANSWER_NAMES[answer]);
  return createElement(
    "li",
    {},
    createElement("button", { onclick, disabled: !pair.diff }, name, ...cells),
  );
}

export function formatEstimate(estimate, metric) {
  const [value, low, high] = ["", "Low", "High"].map((bound) =>
    (100 * (estimate[metric + bound] ?? 0)).toFixed(0),
  );
  return `about ${value}% (${low} to ${high}%)`;
}

export function formatAdvice(estimate) {
  const outlook = estimate.moreLabelsHelp
    ? "likely to help"
    : "unlikely to help much: you can stop";
  return `F1 is ${formatEstimate(estimate, "f1")}. More labels are ${outlook}.`;
}
