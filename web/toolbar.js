// The controls above a view. They are made once, so that typing is never interrupted.
import {fill, link, make} from './dom.js';
import {exactly} from './format.js';
import {saved} from './saved_answers.js';
import {ask} from './server.js';
import {PROFILE_KEYS, PROFILE_VIEWS, change, endSmallSteps, get, pick} from './state.js';

/**
 * @typedef {{element: HTMLElement, views: string[], update?: () => void}} Control
 * @typedef {{key: string, value: string, is_number: boolean, cost: import('./server.js').Cost}} Tag
 */

/** A saved file has answers for these alone. */
const OF_SAVED_FILES = ['sample_index', 'search', 'invert'];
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
        if (event.key === 'Enter')
            element.blur();
    };
    element.onblur = () => {
        if (timer)
            apply();
        endSmallSteps();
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
    // Ids and times mean nothing in another source.
    const ofOneSource = {id: null, request: null, track: null, wait: null, from: '', to: '', start: null, end: null};
    element.onchange = () => change({...key === 'source' && ofOneSource, [key]: element.value});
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
    return {element, views: PROFILE_VIEWS, update: () => (element.open = false)};
}

/**
 * @param {HTMLElement} root
 * @param {import('./server.js').Summary} summary
 * @returns {(view: string) => void} what brings it up to date with the URL
 */
export function makeToolbar(root, summary) {
    const peak = checkBox('peak', 'At peak', 'Memory in use at its highest', PROFILE_VIEWS);
    const idle = checkBox('idle', 'Idle', 'Keep the waits of threads that have nothing to do', PROFILE_VIEWS);
    const sources = summary.choices.map((name, index) => [String(index + 1), name]);
    const withSources = (/** @type {string[]} */ views) => sources.length ? views : [];
    const nodeCounts = new Set(['20', '40', '80', '160', get('nodecount')]);
    /** @type {Control[]} */
    const controls = [
        choice('source', 'Which source', [['', `Sum of all ${sources.length}`], ...sources],
            withSources([...PROFILE_VIEWS, 'timeline', 'requests'])),
        choice('against', 'Which source to subtract',
            [['', 'Compare with…'], ...sources.map(([value, name]) => [value, `Less ${name}`])],
            withSources(PROFILE_VIEWS)),
        choice('sample_index', 'Sample type', summary.types.map((type) => [type, type]), PROFILE_VIEWS),
        choice('nodecount', 'How many functions to draw',
            [...nodeCounts].map((count) => [count, `${count} functions`]), ['graph']),
        textBox('search', 'Search  /', 'A regular expression', ['flame', 'top']),
        textBox('list', 'Function  /', 'A regular expression', ['source']),
        textBox('tracks', 'Find a track  /', 'A regular expression', ['timeline']),
        textBox('name', 'Name  /', 'A regular expression', ['requests']),
        textBox('focus', 'Focus', 'Keep the stacks that have a matching frame', PROFILE_VIEWS),
        textBox('ignore', 'Ignore', 'Drop the stacks that have a matching frame', PROFILE_VIEWS),
        textBox('tagfocus', 'With tag', '[KEY=]REGEX, or a range, as in bytes=1kb:4mb', PROFILE_VIEWS),
        textBox('tagignore', 'Without tag', '[KEY=]REGEX, or a range', PROFILE_VIEWS),
        tagMenu(),
        checkBox('invert', 'Invert', 'Leaves at the top, and their callers below (i)', ['flame']),
        checkBox('runtime', 'Runtime', 'Hide no frames of a runtime or an allocator', PROFILE_VIEWS),
        checkBox('assembly', 'Assembly', 'The machine code beside the source', ['source']),
        peak,
        idle,
        checkBox('diff', `Less ${summary.base}`, 'Subtract the base', summary.base ? PROFILE_VIEWS : []),
    ].filter(({element}) => !saved ||
        OF_SAVED_FILES.includes((element.querySelector('input') ?? element).getAttribute('name') ?? ''));
    fill(root, ...controls.map((control) => control.element));
    return (view) => {
        for (const {element, views, update} of controls) {
            element.hidden = !views.includes(view);
            update?.();
        }
        peak.element.hidden ||= !summary.is_recording || !get('sample_index').startsWith('inuse_');
        idle.element.hidden ||= !['wait', 'wall'].includes(get('sample_index'));
    };
}
