// Builds the page's elements. A string always becomes text, and never markup.
import {exactly, formatCount} from './format.js';
import {saved} from './saved_answers.js';
import {change, get, urlWith} from './state.js';

/** @typedef {Node | string | false | null} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]> | string} properties or just its classes
 * @param {Child[]} children
 */
export function make(tag, properties = '', ...children) {
    const element = document.createElement(tag);
    Object.assign(element, typeof properties === 'string' ? {className: properties} : properties);
    fill(element, ...children);
    return element;
}

/** @param {Element} element @param {Child[]} children */
export function fill(element, ...children) {
    element.replaceChildren(...children.flatMap((child) => child || []));
}

/** @template {HTMLElement} T @param {T} element @param {Record<string, string>} properties */
export function styled(element, properties) {
    for (const [name, value] of Object.entries(properties))
        element.style.setProperty(name, value);
    return element;
}

/** @param {string} selector of something in index.html */
export function find(selector) {
    return /** @type {HTMLElement} */ (document.querySelector(selector));
}

/** @param {import('./state.js').Changes} changes @param {Child[]} children */
export function link(changes, ...children) {
    const anchor = make('a', {href: urlWith(changes)}, ...children);
    anchor.onclick = (event) => {
        if (event.ctrlKey || event.metaKey || event.shiftKey)
            return;
        event.preventDefault();
        // By the second click of two, another row's link has taken this one's place.
        if (event.detail < 2)
            change(changes);
    };
    return anchor;
}

/** @param {string} text @param {() => void} onclick @param {Partial<HTMLButtonElement>} more */
export function button(text, onclick, more = {}) {
    return make('button', {onclick, ...more}, text);
}

/** @param {Child[]} heading @param {Child[]} children */
export function card(heading, ...children) {
    return make('section', 'card', make('div', 'heading', ...heading), ...children);
}

/** @param {string} title @param {string} advice @param {string} command */
export function emptyState(title, advice, command = '') {
    return make('div', 'empty', make('h2', '', title), make('p', '', advice),
        command && make('code', '', command));
}

/** What the filters leave of the total. @param {import('./server.js').ProfileAnswer} answer */
export function describeTotal({type, total, shown, has_base: hasBase, idle, idle_threads: threads}) {
    const whole = shown !== total ? ` of ${total}` : '';
    const idlers = threads ? formatCount(threads, 'idle thread') : 'idle goroutines';
    const leftOut = idle ? `, without ${idle} of ${idlers}` : '';
    return hasBase ? [`${shown} `, make('span', 'faint', `change in ${type}; 100% is ${total}`)]
        : [`${shown} `, make('span', 'faint', type + whole + leftOut)];
}

/** @param {number} share from -1 to 1 */
export function meter(share) {
    const width = `${Math.min(Math.abs(share), 1) * 100}%`;
    return make('div', 'meter', styled(make('i', share < 0 ? 'loss' : ''), {width}));
}

/**
 * A column's heading, which sorts by it, and then the other way round.
 * @param {string} title
 * @param {string} key of the URL
 * @param {string} value
 * @param {'ascending' | 'descending'} firstWay
 */
export function sortHeading(title, key, value, firstWay) {
    const isChosen = get(key) === value;
    const isReversed = get('reverse') === '1';
    const way = (firstWay === 'ascending') === isReversed ? 'descending' : 'ascending';
    return make('th', {ariaSort: isChosen ? way : null},
        link({[key]: value, reverse: isChosen && !isReversed ? 1 : null}, title));
}

/** @param {(string | HTMLElement)[]} headings @param {HTMLElement[]} rows @param {number} wide */
export function table(headings, rows, wide) {
    const cells = headings.map((heading) => heading instanceof Node ? heading : make('th', '', heading));
    cells[wide].classList.add('wide');
    const body = make('tbody');
    rows.forEach((each) => body.append(each));
    return make('table', '', make('thead', '', make('tr', '', ...cells)), body);
}

/** @param {(Child | HTMLTableCellElement)[]} cells */
export function row(...cells) {
    return make('tr', '',
        ...cells.map((cell) => cell instanceof HTMLTableCellElement ? cell : make('td', '', cell)));
}

/** The cell that takes the room left. @param {string} title @param {Child} content */
export function wideCell(title, content = title) {
    return make('td', {className: 'wide name', title}, content);
}

/** @param {string} name a frame's identity, which its title may not be */
export function functionActions(name) {
    return Boolean(name) && !saved && make('span', 'actions',
        !name.startsWith('[') && link({view: 'source', list: exactly(name)}, 'Source'),
        link({view: 'callers', function: name}, 'Callers'),
        link({focus: exactly(name), zoom: null}, 'Focus'),
        link({ignore: [get('ignore'), exactly(name)].filter(Boolean).join('|'), zoom: null}, 'Ignore'));
}

/** @param {MouseEvent} event @param {string} title @param {string[]} lines */
export function showTooltip(event, title, ...lines) {
    const tooltip = find('#tooltip');
    fill(tooltip, make('div', 'name', title), ...lines.map((line) => line && make('div', 'faint', line)));
    tooltip.hidden = false;
    styled(tooltip, {left: '0'});
    const left = Math.min(event.clientX + 14, innerWidth - tooltip.offsetWidth - 24);
    const fitsBelow = event.clientY + 18 + tooltip.offsetHeight < innerHeight;
    const top = event.clientY + (fitsBelow ? 18 : -10 - tooltip.offsetHeight);
    styled(tooltip, {left: `${left}px`, top: `${top}px`});
}

export function hideTooltip() {
    find('#tooltip').hidden = true;
}
