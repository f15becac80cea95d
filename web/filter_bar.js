// Every filter that is set, in every view, so that none acts unseen.
import {button, fill, make} from './dom.js';
import {formatDuration, formatMoment} from './format.js';
import {PROFILE_VIEWS, STACK_FILTERS, change, get, getNumber} from './state.js';

/** @typedef {{keys: string[], views: string[], describe: () => string}} Filter */

function describeRange() {
    const [from, to] = [getNumber('from') ?? 0, getNumber('to')];
    const step = ((to ?? 2 * from) - from) / 100;
    return `${formatMoment(from, step)} to ${to === null ? 'the end' : formatMoment(to, step)}`;
}

/** @param {string} key @param {string[]} views @returns {Filter} */
const plain = (key, views) => ({keys: [key], views, describe: () => `${key}=${get(key)}`});

/** @type {Filter[]} */
const FILTERS = [
    {keys: ['from', 'to'], views: [...PROFILE_VIEWS, 'timeline', 'requests'], describe: describeRange},
    {keys: ['request'], views: PROFILE_VIEWS, describe: () => `request ${get('request')}`},
    ...STACK_FILTERS.map((key) => plain(key, PROFILE_VIEWS)),
    {keys: ['zoom'], views: ['flame'], describe: () => 'zoomed to a frame'},
    plain('search', ['flame', 'top']),
    plain('list', ['source']),
    plain('tracks', ['timeline']),
    plain('name', ['requests']),
    {
        keys: ['least', 'most'],
        views: ['requests'],
        describe: () => `requests of ${['least', 'most'].map((key) => formatDuration(getNumber(key) ?? 0)).join(' to ')}`,
    },
];

/** @param {Filter[]} filters */
const clear = (filters) => change(Object.fromEntries(filters.flatMap(({keys}) => keys.map((key) => [key, '']))));

/** @param {HTMLElement} root @param {string} view */
export function showFilters(root, view) {
    const active = FILTERS.filter(({keys}) => keys.some(get));
    root.hidden = !active.length;
    fill(root, make('span', 'faint', 'Filters'), ...active.map((filter) => {
        const applies = filter.views.includes(view);
        return button(`${filter.describe()} ✕`, () => clear([filter]), {
            className: applies ? 'chip clipped' : 'chip clipped unused',
            title: `${filter.describe()}. ${applies ? '' : 'It applies to other views. '}Click to clear it.`,
        });
    }), active.length > 1 && button('Clear all', () => clear(active)));
}
