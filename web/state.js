// All that the page shows is decided by its URL.

/** @typedef {Record<string, string | number | null>} Changes null restores the default */

/** @type {Record<string, string>} */
const defaults = {
    view: 'flame', diff: '1', invert: '0', reverse: '0', order: 'duration', nodecount: '40',
};
/** What only the view that set it understands. */
const OF_ONE_VIEW = {rows: null, reverse: null, box: null};

/** @param {Record<string, string>} more those of the command line */
export function addDefaults(more) {
    Object.assign(defaults, more);
}

/** @param {string} key */
export function get(key) {
    return new URLSearchParams(location.search).get(key) ?? defaults[key] ?? '';
}

/** @param {string} key @returns {number | null} */
export function getNumber(key) {
    return /^-?\d+$/.test(get(key)) ? Number(get(key)) : null;
}

/** Those of the keys that the URL has. @param {string[]} keys */
export function pick(keys) {
    return Object.fromEntries(
        [...new URLSearchParams(location.search)].filter(([key]) => keys.includes(key)));
}

/** @param {Changes} changes */
export function urlWith(changes) {
    const parameters = new URLSearchParams(location.search);
    const leavesView = 'view' in changes && changes.view !== get('view');
    for (const [key, value] of Object.entries({...leavesView && OF_ONE_VIEW, ...changes})) {
        if (value === null || String(value) === (defaults[key] ?? ''))
            parameters.delete(key);
        else
            parameters.set(key, String(value));
    }
    return parameters.size ? `?${parameters}` : location.pathname;
}

/**
 * @param {Changes} changes
 * @param {boolean} isSmallStep one that Back should pass over, such as a letter of a search
 */
export function change(changes, isSmallStep = false) {
    const url = urlWith(changes);
    if (url === (location.search || location.pathname))
        return;
    if (isSmallStep && history.state === Object.keys(changes).join())
        history.replaceState(history.state, '', url);
    else
        history.pushState(isSmallStep ? Object.keys(changes).join() : null, '', url);
    refresh();
}

export function refresh() {
    dispatchEvent(new PopStateEvent('popstate'));
}

/** The next small step is then one that Back stops at. */
export function endSmallSteps() {
    history.replaceState(null, '');
}

/** For what the page shows already, such as how far it has scrolled. @param {Changes} changes */
export function remember(changes) {
    history.replaceState(history.state, '', urlWith(changes));
}

export const PROFILE_VIEWS = ['flame', 'top', 'source', 'graph', 'callers'];

export const STACK_FILTERS = [
    'focus', 'ignore', 'hide', 'show', 'show_from', 'prune_from', 'tagfocus', 'tagignore', 'tagroot', 'tagleaf',
];

/** What chooses a profile. */
export const PROFILE_KEYS = [
    ...STACK_FILTERS, 'sample_index', 'runtime', 'idle', 'diff', 'peak', 'from', 'to', 'request', 'source', 'against',
];
