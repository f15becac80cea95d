// Why one request was slow: its waits, its spans and notes, its calls, its own samples, and the metrics then.
import {card, emptyState, fill, link, make, meter, row, styled, table, wideCell} from './dom.js';
import {FlameChart} from './flame_chart.js';
import {formatDuration, formatMoment} from './format.js';
import {spanColour} from './paint.js';
import {saved} from './saved_answers.js';
import {ask} from './server.js';
import {STACK_FILTERS, change, pick} from './state.js';
import {TrackChart} from './track_chart.js';
import {waitRows} from './wait_detail.js';

/**
 * @typedef {import('./flame_chart.js').Flame} Flame
 * @typedef {import('./track_painter.js').Timeline} Timeline
 * @typedef {{title: string, text: string, cut_bytes?: number}} Note
 * @typedef {{name: string, start_ns: number, duration_ns: number, depth: number, part: number,
 *            open: boolean, notes: Note[]}} Span
 * @typedef {{name: string, count: number, total_ns: number, self_ns: number}} Timing
 * @typedef {import('./server.js').Answer & {
 *     id: number, name: string, tid: number, start_ns: number, duration_ns: number,
 *     unaccounted_ns: number, finished: boolean, may_lack_spans: boolean, hidden_spans: number,
 *     dropped_spans: number, dropped_notes: number, notes: Note[], spans: Span[],
 *     timings: Timing[], metrics: string[][], is_sampled: boolean, cpu_ns?: number,
 *     waits?: import('./wait_detail.js').WaitRow[],
 * }} Request
 */

const DEEPEST_INDENT = 16;
/** A request's own flame graphs are whole, whatever the other views are filtered by. */
const UNFILTERED = Object.fromEntries([...STACK_FILTERS, 'from', 'to', 'against'].map((key) => [key, '']));
const FLAMES = [
    {type: 'cpu', title: 'Its CPU time', option: '--cpu=1000'},
    {type: 'alloc_space', title: 'Its allocations', option: '--heap'},
    {type: 'wait', title: 'Its waits', option: '--waits=400'},
    {type: 'wall', title: 'Its CPU time and waits together', option: '--cpu=1000 --waits=400'},
];

/** @param {HTMLElement} cell @param {number} depth */
const indented = (cell, depth) =>
    styled(cell, {'padding-left': `${12 + 14 * Math.min(depth, DEEPEST_INDENT)}px`});

/** @param {Note[]} notes @param {number} depth */
function noteRows(notes, depth) {
    return notes.map((note) => make('tr', 'note', indented(make('td', {colSpan: 4},
        make('b', '', `${note.title}: `), make('span', '', note.text),
        note.cut_bytes ? ` [${note.cut_bytes} more bytes]` : ''), depth)));
}

/** @param {Span} span @param {number} whole the request's duration */
function spanRows(span, whole) {
    const title = span.name + (span.part ? ` (part ${span.part})` : '') + (span.open ? ' (still open)' : '');
    const bar = styled(make('i'), {
        'margin-left': `${span.start_ns / whole * 100}%`,
        'width': `${span.duration_ns / whole * 100}%`,
        'background': spanColour(span.name),
    });
    return [
        row(indented(wideCell(title), span.depth), make('td', 'faint', formatDuration(span.start_ns)),
            formatDuration(span.duration_ns), make('td', 'span-bar', bar)),
        ...noteRows(span.notes, span.depth + 1),
    ];
}

/** @param {Request} request */
function waterfall(request) {
    const rows = request.spans.flatMap((span) => spanRows(span, request.duration_ns || 1));
    const remarks = [
        request.may_lack_spans && 'Its process lost events meanwhile, so it may lack spans.',
        request.hidden_spans && `The ${request.hidden_spans} shortest spans are only in the totals.`,
        request.dropped_spans && `${request.dropped_spans} spans were past the request's memory.`,
        request.dropped_notes && `${request.dropped_notes} notes were left out.`,
        !request.spans.length && 'It has no spans. --span REGEX or DWELL_SCOPE makes them.',
    ];
    return card([make('h3', '', 'Spans and notes')],
        make('div', 'waterfall scrolled',
            table(['Span', 'Start', 'Elapsed', ''], [...noteRows(request.notes, 0), ...rows], 0)),
        make('div', 'footing', remarks.filter(Boolean).join(' ')));
}

/** @param {Request} request */
function totals(request) {
    const share = (/** @type {number} */ ns) => meter(ns / (request.duration_ns || 1));
    const rows = request.timings.toSorted((a, b) => b.self_ns - a.self_ns).map((timing) => row(
        wideCell(timing.name), String(timing.count), formatDuration(timing.total_ns),
        formatDuration(timing.self_ns), share(timing.self_ns)));
    rows.push(row(wideCell('(unaccounted)'), '', '', formatDuration(request.unaccounted_ns),
        share(request.unaccounted_ns)));
    return card([make('h3', '', 'Where its time went')],
        make('div', 'totals', table(['Span', 'Count', 'Total', 'Self', ''], rows, 0)));
}

/** @param {Request} request */
function split({waits, cpu_ns: cpu = 0, tid, start_ns: start, duration_ns: duration, ...request}) {
    const [range, whole] = [{start, end: start + duration}, duration || 1];
    const rows = waits?.flatMap((wait) => waitRows(wait, tid, range, whole));
    return rows !== undefined && card([make('h3', '', 'Running and waiting')],
        make('div', 'split scrolled', table(['', 'Time', ''],
            [row(wideCell('CPU'), formatDuration(cpu), meter(cpu / whole)), ...rows], 0)),
        make('div', 'footing', request.is_sampled && 'These are from samples, so [unsampled] may be either.'));
}

/** @param {Request} request */
function metrics(request) {
    const rows = request.metrics.map(
        ([name, then, mean]) => row(wideCell(name), then, make('td', 'faint', mean)));
    return card([make('h3', '', 'Its process at that moment')], rows.length
        ? make('div', 'metrics', table(['Metric', 'Then', 'Mean'], rows, 0))
        : emptyState('No metrics', 'They are taken with --metrics=1s.'));
}

/**
 * @param {(typeof FLAMES)[number]} kind
 * @param {number} id
 * @param {Flame | null} flame null if that type is not recorded
 * @returns {[HTMLElement, () => void]} its card, and what paints it once that is in the page
 */
function ownFlame({type, title, option}, id, flame) {
    const whole = {...UNFILTERED, view: 'flame', request: id, sample_index: type, invert: null};
    const chart = new FlameChart((box) => change({...whole, zoom: box.depth ? box.path : null}));
    const heading = make('h3', '', title);
    if (!flame?.boxes.length)
        return [card([heading], flame ? emptyState('No samples', 'None fell in this request.')
            : emptyState('Not recorded', `They are taken with ${option}.`)), () => {}];
    return [
        card([heading, make('span', `faint total-${type}`, `${flame.total}, sampled`),
            make('span', 'push', link({...whole, zoom: null}, 'Open'))], make('div', 'body', chart.canvas)),
        () => chart.show(flame),
    ];
}

export class RequestDetail {
    element = make('div', 'stack');
    chart = new TrackChart({
        move: (range, isSmallStep) =>
            change({within: range ? `${this.request?.id}_${range.start}_${range.end}` : null}, isSmallStep),
        openWait: (tid, time) => saved || change({view: 'timeline', wait: `${tid}_${time}`, ...this.around()}),
    });
    /** Kept, as the server reads the recording for each. @type {Request | undefined} */
    request;
    /** The first that worked for it. @type {number | undefined} */
    track;

    /** @param {string[]} types of the recording's samples */
    constructor(types) {
        this.types = types;
    }

    /** What makes the timeline show the request, and as much again on each side. */
    around() {
        const {start_ns: begin = 0, duration_ns: duration = 0} = this.request ?? {};
        return {
            from: begin, to: begin + duration + 1,
            start: begin - duration, end: begin + 2 * duration + 1, request: null, tracks: null,
            track: this.track ?? null,
        };
    }

    /** @param {number} id */
    async show(id) {
        const [zoomed, start, end] = (pick(['within']).within ?? '').split('_');
        const width = this.element.clientWidth;
        const common = {...pick(['repair', 'runtime', 'source']), request: id, width};
        const answers = await Promise.all([
            this.request?.id === id ? this.request : ask('request', {...common, id}),
            ask('timeline', {...common, ...zoomed === String(id) && {start, end}}),
            ...FLAMES.map(({type}) => this.types.includes(type)
                ? ask('flame', {...common, ...UNFILTERED, sample_index: type, diff: 0}) : null),
        ]);
        const [request, timeline, ...flames] =
            /** @type {[Request, Timeline, ...(Flame | null)[]]} */ (answers);
        this.request = request;
        this.track = timeline.tracks[0]?.id;
        const [begin, duration] = [request.start_ns, request.duration_ns];
        const samples = FLAMES.map((kind, index) => ownFlame(kind, id, flames[index]));
        fill(this.element,
            card([
                make('h2', {className: 'clipped', id: 'request'},
                    `${request.finished ? '' : 'unfinished after '}${formatDuration(duration)} `,
                    make('span', 'name', request.name || '(unnamed)')),
                make('span', 'faint', `request ${id}, from ${formatMoment(begin, 1e6)}`),
                make('span', 'push actions', zoomed === String(id) && link({within: null}, 'Zoom out'),
                    !saved && link({view: 'timeline', ...this.around()}, 'Show in timeline')),
            ], this.chart.element),
            split(request),
            waterfall(request),
            make('div', 'pair', ...samples.slice(0, 2).map(([element]) => element)),
            make('div', 'pair', ...samples.slice(2).map(([element]) => element)),
            make('div', 'pair', totals(request), metrics(request)));
        // A saved file has the whole request alone, which is then drawn larger.
        const part = saved && zoomed === String(id) ? {start: Number(start), end: Number(end)} : {};
        this.chart.show({...timeline, ...part}, null, begin);
        samples.forEach(([, paint]) => paint());
        return [request, timeline];
    }
}
