// Shows the view that the URL names, and handles the keys that all views share.
import {callersView} from './callers_view.js';
import {button, emptyState, fill, find, hideTooltip, link, make} from './dom.js';
import {showFilters} from './filter_bar.js';
import {flameView} from './flame_view.js';
import {formatDuration} from './format.js';
import {graphView} from './graph_view.js';
import {isDark} from './paint.js';
import {requestsView} from './requests_view.js';
import {isSaved, saved} from './saved_answers.js';
import {ClockError, abandonQuestions, ask} from './server.js';
import {sourceView} from './source_view.js';
import {addDefaults, change, get} from './state.js';
import {timelineView} from './timeline_view.js';
import {makeToolbar} from './toolbar.js';
import {topView} from './top_view.js';

const VIEWS = [
    {name: 'flame', title: 'Flame graph', create: flameView},
    {name: 'top', title: 'Top', create: topView},
    {name: 'source', title: 'Source', create: sourceView},
    {name: 'graph', title: 'Call graph', create: graphView},
    {name: 'timeline', title: 'Timeline', create: timelineView, needsRecording: true},
    {name: 'requests', title: 'Requests', create: requestsView, needsRecording: true},
    {name: 'callers', title: 'Callers', create: callersView},
].filter(({name}) => !saved || (name !== 'timeline' && isSaved(name)));
const RESIZING_MS = 100;

const root = find('main');
const keysDialog = /** @type {HTMLDialogElement} */ (find('#keys'));
const prefersDark = matchMedia('(prefers-color-scheme: dark)');

function applyTheme() {
    document.documentElement.dataset.theme =
        localStorage.getItem('theme') ?? (prefersDark.matches ? 'dark' : 'light');
}

/** @param {string} message */
function showProblem(message) {
    fill(find('#problem'), message);
    find('#problem').hidden = !message;
}

/** @param {import('./server.js').Clash} clash */
function explainClock(clash) {
    const explanation = emptyState(`The clock contradicts the recorded order by ${clash.skew}`,
        `${clash.contradiction}.`);
    explanation.append(
        make('p', '', 'The order is certain, as it comes from sequence numbers. A repair moves ' +
            `${clash.moved} timestamp(s) later, by at most ${clash.largest_move}, and leaves the file ` +
            'as it is. Profiles need no order, and are not affected.'),
        button('Repair the clock', () => change({repair: 1}), {className: 'primary'}));
    return explanation;
}

/** @param {import('./server.js').Summary} summary */
function describeSubject(summary) {
    const name = summary.source + (summary.source_count > 1 ? ` and ${summary.source_count - 1} more` : '');
    document.title = `${name} · dwell`;
    fill(find('#subject'), [
        name, summary.program, summary.duration_ns && formatDuration(summary.duration_ns),
        summary.time_ms && new Date(summary.time_ms)
            .toLocaleString([], {dateStyle: 'medium', timeStyle: 'short'}),
    ].filter(Boolean).join(' · '));
}

/** @param {import('./server.js').Summary} summary @returns {import('./server.js').View} */
function needsRecording({choices}) {
    fill(root, choices.length ? emptyState('This view needs one recording',
        'A sum of several sources has no events and no times. Choose one above.')
        : emptyState('This view needs one recording',
            'A profile has no events and no times. This makes a recording:', 'dwell record -- COMMAND'));
    return {update: async () => []};
}

class Page {
    /** @type {import('./server.js').View | undefined} */
    view;
    viewName = '';
    renders = 0;

    /** @param {import('./server.js').Summary} summary */
    constructor(summary) {
        this.summary = summary;
        this.updateToolbar = makeToolbar(find('#toolbar'), summary);
    }

    async render() {
        const render = ++this.renders;
        const chosen = VIEWS.find((view) => view.name === get('view')) ?? VIEWS[0];
        // What has the focus is about to be replaced by its like.
        const focused = document.querySelector('a:focus')?.textContent;
        abandonQuestions();
        hideTooltip();
        root.ariaBusy = 'true';
        fill(find('#tabs'), ...VIEWS.map((view) => Object.assign(
            link({view: view.name}, view.title), {ariaCurrent: view === chosen ? 'page' : null})));
        this.updateToolbar(chosen.name);
        showFilters(find('#filters'), chosen.name);
        const viewName = `${chosen.name} ${get('source')}`;
        if (!this.view || viewName !== this.viewName) {
            fill(root);
            this.viewName = viewName;
            this.view = chosen.needsRecording && !this.summary.is_recording && !get('source')
                ? needsRecording(this.summary) : chosen.create(root, this.summary);
        }
        /** @type {Error | undefined} */
        let failure;
        const answers = await this.view.update().catch((error) => void (failure = error));
        if (render !== this.renders)
            return;
        if (failure instanceof ClockError)
            fill(root, explainClock(failure.clash));
        showProblem(failure && !(failure instanceof ClockError) ? failure.message : '');
        const notices = new Set(answers?.flatMap((answer) => answer.notices));
        fill(find('#notices'), ...[...notices].map((notice) => make('div', 'notice', notice)));
        if (focused && document.activeElement === document.body && this.usesKeys)
            [...document.links].find((anchor) => anchor.textContent === focused)
                ?.focus({preventScroll: true});
        root.ariaBusy = 'false';
    }

    switchTheme() {
        localStorage.setItem('theme', isDark() ? 'light' : 'dark');
        applyTheme();
        this.render();
    }

    /** @param {KeyboardEvent} event */
    press(event) {
        const {key} = event;
        const target = /** @type {HTMLElement} */ (event.target);
        this.usesKeys = true;
        if (event.ctrlKey || event.metaKey || event.altKey || keysDialog.open ||
            target.matches('input[type=search], select') ||
            (key === 'Enter' && !target.matches('body, canvas')))
            return;
        const view = VIEWS[Number(key) - 1];
        const menu = /** @type {HTMLDetailsElement | null} */ (document.querySelector('.menu[open]'));
        if (key === 'Escape' && menu)
            menu.open = false;
        else if (view)
            change({view: view.name});
        else if (key === '/')
            find('#toolbar input[type=search]:not([hidden])')?.focus();
        else if (key === '?')
            keysDialog.showModal();
        else if (key === 't')
            this.switchTheme();
        else if (!this.view?.press?.(key))
            return;
        event.preventDefault();
    }

    /** @param {MouseEvent} event */
    click(event) {
        this.usesKeys = false;
        for (const menu of /** @type {NodeListOf<HTMLDetailsElement>} */ (document.querySelectorAll('.menu')))
            menu.open &&= menu.contains(/** @type {Node} */ (event.target));
    }
}

async function start() {
    /** @type {import('./server.js').Summary} */
    const summary = await ask('summary');
    addDefaults(summary.defaults);
    describeSubject(summary);
    if (saved) {
        fill(find('footer'), ...saved.commands.map((command) => make('p', 'name', command)),
            make('p', '', `Saved by dwell, which ${saved.left_out.replace(':', '')}.`));
    }
    const page = new Page(summary);
    let resizing = 0;
    onresize = () => {
        clearTimeout(resizing);
        resizing = setTimeout(() => page.render(), RESIZING_MS);
    };
    onpopstate = () => page.render();
    onkeydown = (event) => page.press(event);
    onpointerdown = (event) => page.click(event);
    prefersDark.onchange = () => {
        applyTheme();
        page.render();
    };
    find('#theme').onclick = () => page.switchTheme();
    find('#show-keys').onclick = () => keysDialog.showModal();
    await page.render();
}

applyTheme();
start().catch((error) => showProblem(error.message));
