// The controls above a view. They are made once, so that typing is never interrupted.
import {button, fill, link, make} from './dom.js';
import {exactly, formatDuration, formatMoment} from './format.js';
import {ask} from './server.js';
import {PROFILE_KEYS, change, get, getNumber, pick} from './state.js';

/**
 * @typedef {{element: HTMLElement, views: string[], update?: () => void}} Control
 * @typedef {{key: string, value: string, is_number: boolean, cost: import('./server.js').Cost}} Tag
 */

const OF_PROFILES = ['flame', 'top', 'source', 'graph'];
const TYPING_MS = 200;

/**
 * @param {string} key
 * @param {string} placeholder
 * @param {string} title
 * @param {string[]} views
 * @returns {Control}
 */
function textBox(key, placeholder, title, views) {
    const element = make('input', {type: 'search', name: key, placeholder, title, spellcheck: false});
    let timer = 0;
    const apply = () => {
        clearTimeout(timer);
        timer = 0;
        change({[key]: element.value}, true);
    };
    element.oninput = () => {
        clearTimeout(timer);
        timer = setTimeout(apply, TYPING_MS);
    };
    element.onkeydown = (event) => {
        if (event.key === 'Enter') {
            apply();
            element.blur();
        }
    };
    return {element, views, update: () => timer || (element.value = get(key))};
}

/** @param {string} key @param {string} text @param {string} title @param {string[]} views */
function checkBox(key, text, title, views) {
    const box = make('input', {type: 'checkbox', name: key});
    box.onchange = () => change({[key]: Number(box.checked), zoom: null});
    const element = make('label', {title}, box, text);
    return {element, views, update: () => (box.checked = get(key) === '1')};
}

/**
 * @param {string} key
 * @param {string} title
 * @param {string[][]} options each a value and its text
 * @param {string[]} views
 * @returns {Control}
 */
function choice(key, title, options, views) {
    const element = make('select', {name: key, title},
        ...options.map(([value, text]) => make('option', {value}, text)));
    element.onchange = () => change({[key]: element.value});
    return {element, views, update: () => (element.value = get(key))};
}

/** A filter takes only whole numbers, and its key ends at the first "=". @param {Tag} tag */
function tagLink({key, value, is_number: isNumber}) {
    if (isNumber)
        return value.includes('.') || key.includes('=') ? value
            : link({tagfocus: `${key}=${value}`}, value);
    const tagfocus = key.includes('=') ? exactly(`${key}:${value}`) : `${key}=${exactly(value)}`;
    return link({tagfocus}, value);
}

/** @param {Tag[]} tags */
function tagChoices(tags) {
    if (!tags.length)
        return ['These samples have no tags.'];
    return tags.flatMap((tag, index) => [
        tag.key !== tags[index - 1]?.key && make('h3', '', tag.key),
        make('div', 'row', make('span', 'name clipped', tagLink(tag)),
            make('span', 'faint', `${tag.cost[0]} (${tag.cost[1]})`)),
    ]);
}

/** @returns {Control} */
function tagMenu() {
    const choices = make('div');
    const element = make('details', 'menu', make('summary', 'button', 'Tags ▾'), choices);
    element.ontoggle = async () => {
        fill(choices);
        if (!element.open)
            return;
        try {
            /** @type {import('./server.js').Answer & {tags: Tag[]}} */
            const {tags} = await ask('tags', {...pick(PROFILE_KEYS), tagfocus: ''});
            fill(choices, ...tagChoices(tags));
        } catch (error) {
            fill(choices, /** @type {Error} */ (error).message);
        }
    };
    return {element, views: OF_PROFILES, update: () => (element.open = false)};
}

/**
 * A filter that is set elsewhere, and cleared here.
 * @param {string[]} keys
 * @param {() => string} describe
 * @param {string[]} views
 * @returns {Control}
 */
function chip(keys, describe, views) {
    const element = button('', () => change(Object.fromEntries(keys.map((key) => [key, '']))),
        {className: 'chip', title: 'Clear it'});
    const update = () => {
        element.hidden ||= !keys.some(get);
        fill(element, `${describe()} ✕`);
    };
    return {element, views, update};
}

function describeRange() {
    const [from, to] = [getNumber('from') ?? 0, getNumber('to')];
    const step = ((to ?? 2 * from) - from) / 100;
    return `${formatMoment(from, step)} to ${to === null ? 'the end' : formatMoment(to, step)}`;
}

/**
 * @param {HTMLElement} root
 * @param {import('./server.js').Summary} summary
 * @returns {() => void} what brings it up to date with the URL
 */
export function makeToolbar(root, summary) {
    const peak = checkBox('peak', 'At peak', 'Memory in use at its highest', OF_PROFILES);
    const idle = checkBox('idle', 'Idle', 'Keep the waits of threads that have nothing to do', OF_PROFILES);
    const latency = () => ['least', 'most'].map((key) => formatDuration(getNumber(key) ?? 0)).join(' to ');
    const nodeCounts = new Set(['20', '40', '80', '160', get('nodecount')]);
    /** @type {Control[]} */
    const controls = [
        choice('sample_index', 'Sample type', summary.types.map((type) => [type, type]), OF_PROFILES),
        choice('nodecount', 'How many functions to draw',
            [...nodeCounts].map((count) => [count, `${count} functions`]), ['graph']),
        textBox('search', 'Search  /', 'A regular expression', ['flame', 'top']),
        textBox('list', 'Function  /', 'A regular expression', ['source']),
        textBox('tracks', 'Find a track  /', 'A regular expression', ['timeline']),
        textBox('name', 'Name  /', 'A regular expression', ['requests']),
        textBox('focus', 'Focus', 'Keep the stacks that have a matching frame', OF_PROFILES),
        textBox('ignore', 'Ignore', 'Drop the stacks that have a matching frame', OF_PROFILES),
        textBox('tagfocus', 'With tag', '[KEY=]REGEX, or a range, as in bytes=1kb:4mb', OF_PROFILES),
        textBox('tagignore', 'Without tag', '[KEY=]REGEX, or a range', OF_PROFILES),
        tagMenu(),
        checkBox('invert', 'Invert', 'Leaves at the top, and their callers below (i)', ['flame']),
        checkBox('runtime', 'Runtime', 'Hide no frames of a runtime or an allocator', OF_PROFILES),
        peak,
        idle,
        checkBox('diff', `Less ${summary.base}`, 'Subtract the base', summary.base ? OF_PROFILES : []),
        chip(['from', 'to'], describeRange, [...OF_PROFILES, 'timeline', 'requests']),
        chip(['request'], () => `request ${get('request')}`, OF_PROFILES),
        chip(['least', 'most'], latency, ['requests']),
        ...['hide', 'show', 'show_from', 'prune_from', 'tagroot', 'tagleaf'].map(
            (key) => chip([key], () => `${key}=${get(key)}`, OF_PROFILES)),
    ];
    fill(root, ...controls.map((control) => control.element));
    return () => {
        for (const {element, views, update} of controls) {
            element.hidden = !views.includes(get('view'));
            update?.();
        }
        peak.element.hidden ||= !summary.is_recording || !get('sample_index').startsWith('inuse_');
        idle.element.hidden ||= !['wait', 'wall'].includes(get('sample_index'));
    };
}
