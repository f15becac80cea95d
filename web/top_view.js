import {
    card, describeTotal, fill, functionActions, link, make, meter, row, sortHeading, table, wideCell,
} from './dom.js';
import {noSamples} from './empty_profile.js';
import {exactly, formatCount} from './format.js';
import {ask} from './server.js';
import {PROFILE_KEYS, get, pick} from './state.js';

/**
 * @typedef {import('./server.js').Cost} Cost
 * @typedef {{name: string, function: string, flat: Cost, cum: Cost}} Row
 * @typedef {import('./server.js').ProfileAnswer & {rows: Row[], count: number}} Top
 */

/** @param {Cost} cost */
function costCells([text, percent, share]) {
    return [text, make('span', 'faint', percent), meter(share)];
}

/** @param {Row} shown */
function topRow(shown) {
    return row(...costCells(shown.flat), ...costCells(shown.cum),
        wideCell(shown.name, link({view: 'flame', search: exactly(shown.name), zoom: null}, shown.name)),
        functionActions(shown.function));
}

/** @param {Top} top */
function topCard(top) {
    const headings = [
        sortHeading('Flat', 'sort', 'flat', 'descending'), '', '',
        sortHeading('Cumulative', 'sort', 'cum', 'descending'), '', '',
        sortHeading('Function', 'sort', 'name', 'ascending'), '',
    ];
    const element = card(
        [make('h2', '', ...describeTotal(top)),
            make('span', 'push faint', formatCount(top.count, 'function'))],
        table(headings, top.rows.map(topRow), 6),
        make('div', 'footing', top.rows.length < top.count &&
            link({rows: Math.min(top.rows.length * 5, 100000)}, 'Show more')));
    element.classList.add('whole-names');
    return element;
}

/** @param {HTMLElement} root @param {import('./server.js').Summary} summary @returns {import('./server.js').View} */
export function topView(root, summary) {
    return {
        async update() {
            /** @type {Top} */
            const top = await ask('top',
                {...pick([...PROFILE_KEYS, 'search', 'reverse', 'rows']), sort: get('sort')});
            fill(root, top.count || (get('search') && top.has_samples) ? topCard(top) : noSamples(top, summary));
            return [top];
        },
    };
}
