import {button, card, emptyState, fill, make} from './dom.js';
import {formatCount, formatDuration} from './format.js';
import {ask} from './server.js';
import {addDefaults, change, get, getNumber, pick} from './state.js';
import {TrackChart} from './track_chart.js';
import {TrackScroller} from './track_scroller.js';
import {waitCard} from './wait_detail.js';

/** @typedef {import('./track_painter.js').Timeline} Timeline */

// Of these, a recording shows those that it has.
addDefaults({
    metrics: ['cpu_user_time', 'resident_bytes', 'alloc_bytes_per_sec', 'gc_pause_time',
        'go_alloc_bytes_per_sec', 'go_gc_pause_time', 'go_heap_bytes'].join('\n'),
});

/** @param {string[]} names */
function metricChoices(names) {
    const chosen = get('metrics').split('\n');
    return names.map((name) => make('label', 'name', make('input', {
        type: 'checkbox',
        checked: chosen.includes(name),
        onchange: () => change({
            metrics: names.filter((each) => chosen.includes(each) !== (each === name)).join('\n'),
        }),
    }), name));
}

/** @param {Timeline} timeline */
function describe(timeline) {
    return [
        !timeline.track_count && (get('tracks') ? 'No track in this range has such a name.' : 'No track is in this range.'),
        timeline.hidden_flows > 0 &&
            make('span', '', `Zoom in to see the ${formatCount(timeline.hidden_flows, 'flow')} here.`),
        !timeline.events && make('span', '', 'There are no spans or calls. ', make('code', '', 'DWELL_SCOPE'),
            ' marks a span, and ', make('code', '', 'dwell record --trace REGEX --follow-calls N'),
            ' records the calls of an unmodified program.'),
    ];
}

/** @param {HTMLElement} root @returns {import('./server.js').View} */
export function timelineView(root) {
    const chart = new TrackChart({
        move: (range, isSmallStep) =>
            change({start: range?.start ?? null, end: range?.end ?? null}, isSmallStep),
        select: (range) => change({from: range.start, to: range.end, request: null}),
        openRequest: (id) => change({view: 'requests', id, name: null, least: null, most: null, from: '', to: ''}),
        openWait: (tid, time) => change({wait: `${tid}_${time}`}),
    });
    const scroller = new TrackScroller(chart);
    const title = make('h2');
    const choices = make('div');
    const menu = make('details', 'menu', make('summary', 'button', 'Metrics ▾'), choices);
    const toSelection = button('Zoom to selection', () => chart.press('z'));
    const footing = make('div', 'footing');
    const whole = card([
        title, menu,
        make('span', 'faint clipped', 'Drag to select a range, which filters the other views.'),
        button('+', () => chart.press('w'), {className: 'push', ariaLabel: 'Zoom in'}),
        button('−', () => chart.press('s'), {ariaLabel: 'Zoom out'}),
        toSelection, button('Fit', () => chart.press('Escape')),
    ], chart.element, footing);
    whole.classList.add('tall');
    const chosenWait = make('div', 'chosen-wait');
    return {
        async update() {
            const [tid, at] = get('wait').split('_');
            /** @type {Promise<Timeline>} */
            const askedTimeline = ask('timeline', {
                ...pick(['start', 'end', 'track', 'tracks', 'repair', 'source']),
                position: scroller.position ?? '',
                metrics: get('metrics'),
                width: whole.isConnected ? chart.plotWidth : root.clientWidth,
            });
            /** @type {Promise<import('./wait_detail.js').Wait> | null} */
            const askedWait = at ? ask('wait', {...pick(['repair', 'source']), tid, at}) : null;
            const [timeline, wait] = await Promise.all([askedTimeline, askedWait]);
            fill(chosenWait, wait && waitCard(wait));
            if (!timeline.track_count && !timeline.metric_names.length && !get('tracks') && !get('end'))
                fill(root, emptyState('Nothing happened in this recording',
                    'A timeline shows spans, calls, CPU samples, waits and metrics. This records calls:',
                    'dwell record --trace REGEX --follow-calls 3 -- COMMAND'));
            else if (!whole.isConnected)
                fill(root, whole, chosenWait);
            const [from, to] = [getNumber('from'), getNumber('to')];
            const hasSelection = from !== null || to !== null;
            // The metrics are above the first track.
            timeline.charts = timeline.first ? [] : timeline.charts;
            chart.show(timeline, hasSelection ? {start: from ?? 0, end: to ?? timeline.last_ns} : null);
            fill(title, `${formatDuration(timeline.end - timeline.start)} `,
                make('span', 'faint', `in view, ${formatCount(timeline.track_count, 'track')}`));
            fill(choices, ...metricChoices(timeline.metric_names));
            fill(footing, ...describe(timeline));
            menu.hidden = !timeline.metric_names.length;
            toSelection.disabled = !hasSelection;
            scroller.settle(timeline);
            return [timeline];
        },
        press: (key) => chart.press(key),
    };
}
