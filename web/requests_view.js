import {card, emptyState, fill, link, make, row, sortHeading, styled, table, wideCell} from './dom.js';
import {exactly, formatCount, formatDuration, formatMoment} from './format.js';
import {RequestDetail} from './request_detail.js';
import {saved} from './saved_answers.js';
import {ask} from './server.js';
import {change, get, getNumber, pick} from './state.js';
import {WhyCard} from './why_card.js';

/**
 * @typedef {{id: number, name: string, start_ns: number, duration_ns: number, finished: boolean}} Row
 * @typedef {{name: string, count: number, p50: number, p99: number, max: number, slowest: number}} Name
 * @typedef {import('./server.js').Answer & {
 *     all: number, count: number, rows: Row[], names: Name[], name_count: number, hung: Name[],
 *     has_chosen: boolean,
 *     histogram: [least: number, most: number, count: number][],
 * }} Requests
 */

/** Heights go by the logarithm, or the few slow ones would not show. @param {Requests} requests */
function histogram({histogram: buckets}) {
    const tallest = Math.log1p(Math.max(...buckets.map(([, , count]) => count)));
    const [from, to] = [getNumber('least') ?? 0, getNumber('most') ?? Infinity];
    const bars = buckets.map(([least, most, count]) => Object.assign(
        link(saved ? {} : {least, most, id: null},
            styled(make('i'), {height: `${Math.log1p(count) / tallest * 100}%`})),
        {
            title: `${formatCount(count, 'request')} of ${formatDuration(least)} to ${formatDuration(most)}`,
            className: most < from || least > to ? 'outside' : '',
            tabIndex: count ? 0 : -1,
        }));
    const labels = [0, 0.25, 0.5, 0.75, 1].map((share) =>
        buckets[Math.floor(share * buckets.length)]?.[0] ?? buckets[buckets.length - 1][1]);
    return card([make('h3', '', 'Latency'), make('span', 'push faint', 'both scales logarithmic')],
        make('div', 'body', make('div', 'histogram', ...bars),
            make('div', 'scale', ...labels.map((ns) => make('span', '', formatDuration(ns))))));
}

/** @param {Requests} requests */
function byName({names, hung, name_count: count}) {
    /** @param {Name} name */
    const title = ({name, slowest}) =>
        wideCell(name, link(saved ? {id: slowest} : {name: exactly(name), id: null}, name || '(unnamed)'));
    const rows = [
        ...hung.map((name) => Object.assign(row(title(name), String(name.count), make('td', {colSpan: 3},
            link({id: name.slowest}, `unfinished after ${formatDuration(name.max)}`))), {className: 'hung'})),
        ...names.map((name) => row(title(name), String(name.count), formatDuration(name.p50),
            formatDuration(name.p99), link({id: name.slowest}, formatDuration(name.max)))),
    ];
    return make('section', 'card by-name',
        make('div', 'scrolled', table(['Name', 'Count', 'p50', 'p99', 'Max'], rows, 0)),
        make('div', 'footing', count > names.length && `The ${names.length} slowest of ${count} names.`));
}

/** @param {Requests} requests @param {number | null} chosen */
function list({rows, count}, chosen) {
    const headings = saved ? ['Name', 'Start', 'Duration'] : [
        sortHeading('Name', 'order', 'name', 'ascending'),
        sortHeading('Start', 'order', 'start', 'ascending'),
        sortHeading('Duration', 'order', 'duration', 'descending'),
    ];
    const shown = rows.map((request) => Object.assign(
        row(wideCell(request.name, link({id: request.id}, request.name || '(unnamed)')),
            make('td', 'faint', formatMoment(request.start_ns, 1e6)),
            `${request.finished ? '' : 'unfinished after '}${formatDuration(request.duration_ns)}`),
        {ariaCurrent: String(request.id === chosen), onclick: () => change({id: request.id})}));
    return card([make('h3', '', formatCount(count, 'request'))],
        make('div', 'scrolled list', table(headings, shown, 0)),
        make('div', 'footing', rows.length < count &&
            (saved ? `This file has the ${rows.length} slowest.`
                : link({rows: Math.min(rows.length * 5, 100000)}, 'Show more'))));
}

/**
 * @param {HTMLElement} root
 * @param {import('./server.js').Summary} summary
 * @returns {import('./server.js').View}
 */
export function requestsView(root, summary) {
    const side = make('div', 'stack');
    const detail = new RequestDetail(summary.types);
    const why = new WhyCard();
    const whole = make('div', '', why.element, make('div', 'sidebar', side, detail.element));
    /** @type {number[]} */
    let ids = [];
    let isChoiceListed = true;
    const chosen = () => (isChoiceListed ? getNumber('id') : null) ?? ids[0] ?? null;
    return {
        async update() {
            /** @type {Requests} */
            const requests = await ask('requests', {
                ...pick(['name', 'least', 'most', 'order', 'reverse', 'rows', 'repair', 'source', 'id']),
                from: get('from'),
                to: get('to'),
            });
            if (!requests.all) {
                fill(root, emptyState('No requests in this recording',
                    'This finds those of common servers. In others, --request REGEX names the function ' +
                    'that handles one, or the program calls dwell_request_begin.',
                    'dwell record --requests -- COMMAND'));
                return [requests];
            }
            if (!whole.isConnected)
                fill(root, whole);
            await why.show({...pick(['name', 'repair', 'source']), from: get('from'), to: get('to')});
            ids = requests.rows.map((request) => request.id);
            isChoiceListed = requests.has_chosen || Boolean(saved);
            const id = chosen();
            const scrolled = side.querySelector('.list')?.scrollTop ?? 0;
            fill(side, requests.histogram.length > 0 && histogram(requests),
                requests.names.length + requests.hung.length > 0 && byName(requests), list(requests, id));
            side.querySelector('.list')?.scrollTo(0, scrolled);
            if (id !== null)
                return [requests, ...await detail.show(id)];
            fill(detail.element, emptyState('No request matches', 'Clear a filter, or the range.'));
            return [requests];
        },
        press(key) {
            if (key !== 'j' && key !== 'k')
                return detail.chart.press(key);
            const index = ids.indexOf(chosen()) + (key === 'j' ? 1 : -1);
            if (ids[index]) {
                side.querySelectorAll('.list tbody tr')[index].scrollIntoView({block: 'nearest'});
                change({id: ids[index]}, true);
            }
            return true;
        },
    };
}
