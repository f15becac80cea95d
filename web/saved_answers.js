// In a file from `dwell export --format html` there is no server. This answers from what
// src/web/saved_page.c put in the file, and does the zooming, searching and sorting itself.
import {get} from './state.js';

/**
 * @typedef {import('./flame_chart.js').Flame} Flame
 * @typedef {import('./top_view.js').Top} Top
 * @typedef {Record<string, string | number>} Parameters
 * @typedef {{left_out: string, commands: string[],
 *            answers: [route: string, Parameters, import('./server.js').Answer][]}} Saved
 */

/** Null when the page is served. @type {Saved | null} */
export const saved = JSON.parse(document.querySelector('#saved')?.textContent ?? 'null');

/** @param {string} route */
export const isSaved = (route) => Boolean(saved?.answers.some(([name]) => name === route));

/** A pasted name is taken literally. @param {string} search @param {string[]} names */
function matcher(search, names) {
    if (/[[(*+?\\|${]/.test(search) && names.includes(search))
        return (/** @type {string} */ name) => name === search;
    const pattern = new RegExp(search);
    return (/** @type {string} */ name) => pattern.test(name);
}

/** @param {Flame} flame @param {string} path @returns {Flame} */
function zoomed(flame, path) {
    const top = flame.boxes.find((box) => box[0] === path);
    if (!top)
        return flame;
    const [, , depth, start, width] = top;
    const holds = (/** @type {typeof top} */ outer, /** @type {typeof top} */ inner) =>
        Math.abs(inner[3] + inner[4] / 2 - outer[3] - outer[4] / 2) < outer[4] / 2;
    const boxes = flame.boxes.filter((box) => box[2] < depth ? holds(box, top) : holds(top, box)).map((box) => {
        const place = box[2] < depth ? [0, 1] : [(box[3] - start) / width, box[4] / width];
        return /** @type {typeof top} */ (box.toSpliced(3, 2, ...place));
    });
    return {...flame, boxes, zoom_depth: depth};
}

/** The file has no values to add up, so it gives the share of the width. @param {Flame} flame @param {string} search */
function searched(flame, search) {
    const matches = matcher(search, flame.names.map(([name]) => name));
    /** @type {Flame['names']} */
    const names = flame.names.map(([name], index) => [name, index > 0 && matches(name)]);
    const found = flame.boxes.filter((box) => box[2] >= flame.zoom_depth && names[box[1]][1]);
    let [share, reached] = [0, 0];
    for (const [, , , start, width] of found.sort((a, b) => a[3] - b[3])) {
        share += Math.max(start + width - Math.max(start, reached), 0);
        reached = Math.max(reached, start + width);
    }
    return {...flame, names, matched: `${(share * 100).toFixed(1)}%`, matched_share: 'of the width drawn'};
}

/** @param {Top[]} tops the first rows by flat cost, and by cumulative @param {Parameters} asked */
function sorted(tops, {sort, reverse, search}) {
    const all = [...new Map(tops.flatMap((top) => top.rows).map((row) => [row.name, row])).values()];
    const matches = matcher(String(search ?? ''), all.map((row) => row.name));
    const rows = all.filter((row) => matches(row.name));
    const key = sort === 'cum' ? 'cum' : 'flat';
    rows.sort((a, b) => (sort !== 'name' && Math.abs(b[key][2]) - Math.abs(a[key][2])) || (a.name < b.name ? -1 : 1));
    const notices = all.length < tops[0].count
        ? [`this file has the ${all.length} costliest of ${tops[0].count} functions`] : [];
    return {
        ...tops[0], rows: String(reverse) === '1' ? rows.reverse() : rows, count: rows.length,
        notices: [...tops[0].notices, ...notices],
    };
}

/** @param {string} route @param {Parameters} asked */
export function savedAnswer(route, asked) {
    const keyOf = (/** @type {Parameters} */ {sample_index: type, invert, request}) => [
        ['flame', 'top', 'source'].includes(route) && (type ?? get('sample_index')), Number(invert ?? 0), request,
    ].join();
    const answers = saved?.answers.filter(([name, kept]) => name === route && keyOf(kept) === keyOf(asked))
        .map(([, , answer]) => answer);
    if (!answers?.length)
        throw new Error('That is not in this file. `dwell web` on the recording has everything.');
    if (route === 'top')
        return sorted(/** @type {Top[]} */ (answers), asked);
    if (route !== 'flame')
        return answers[0];
    const flame = zoomed(/** @type {Flame} */ (answers[0]), String(asked.zoom));
    return asked.search ? searched(flame, String(asked.search)) : flame;
}
