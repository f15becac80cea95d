// A wait in full: its stack, who held its lock, and what the holder was doing meanwhile.
import {card, link, make, meter, row, styled, table, wideCell} from './dom.js';
import {formatDuration, formatMoment} from './format.js';
import {saved} from './saved_answers.js';

/**
 * @typedef {{state: string, on: string, path: string, ns: number}} Deed
 * @typedef {{holder: string, tid: number, ns: number, meanwhile?: Deed[]}} Holder
 * @typedef {{kind: string, on: string, function: string, ns: number, frames: string[],
 *            deadlock?: boolean, holders?: Holder[]}} WaitRow
 * @typedef {import('./server.js').Answer & WaitRow & {
 *     start_ns: number, tid: number, thread: string, idle: boolean,
 * }} Wait
 * @typedef {import('./track_painter.js').Range} Range
 */

/** @param {WaitRow} wait */
const titleOf = (wait) => `${wait.deadlock ? 'DEADLOCK: ' : ''}${wait.kind} ${wait.on}`.trim();

/** @param {HTMLElement} cell @param {number} depth */
const indented = (cell, depth) => styled(cell, {'padding-left': `${12 + 14 * depth}px`});

/**
 * @param {Holder} holder
 * @param {number} waiter the tid of a thread to show beside it
 * @param {Range} range
 * @param {number} whole the time that is 100%
 */
function holderRows(holder, waiter, {start, end}, whole) {
    const margin = Math.round((end - start) / 10);
    const beside = {
        view: 'timeline', tracks: ` (${waiter}|${holder.tid})$`, track: null,
        start: start - margin, end: end + margin,
    };
    const flame = {
        view: 'flame', sample_index: 'wall', tagfocus: `tid=${holder.tid}`, from: start, to: end,
        request: null, zoom: null,
    };
    const title = `held by ${holder.holder} ${holder.tid}`;
    return [
        row(indented(wideCell(title, saved ? title : make('span', '', 'held by ',
            link(beside, `${holder.holder} ${holder.tid}`), ' · ', link(flame, 'its flame graph'))), 1),
        formatDuration(holder.ns), meter(holder.ns / whole)),
        ...(holder.meanwhile ?? []).map((deed) => row(
            indented(wideCell(`${`${deed.state} ${deed.on}`.trim()}, in ${deed.path}`), 2),
            make('td', 'faint', formatDuration(deed.ns)), meter(deed.ns / whole))),
    ];
}

/**
 * @param {WaitRow} wait
 * @param {number} waiter
 * @param {Range} range
 * @param {number} whole
 */
export function waitRows(wait, waiter, range, whole) {
    return [
        row(wideCell(titleOf(wait) + (wait.function && `, in ${wait.function}`)),
            formatDuration(wait.ns), meter(wait.ns / whole)),
        ...(wait.holders ?? []).flatMap((holder) => holderRows(holder, waiter, range, whole)),
    ];
}

/** @param {Wait} wait */
export function waitCard(wait) {
    const range = {start: wait.start_ns, end: wait.start_ns + wait.ns};
    const frames = wait.frames.map((name) => row(wideCell(name)));
    const whole = card([
        make('h2', {className: 'clipped', id: 'wait'}, `${formatDuration(wait.ns)} `,
            make('span', 'name', titleOf(wait))),
        make('span', 'faint', `${wait.thread} ${wait.tid}, from ${formatMoment(range.start, 1e6)}` +
            (wait.idle ? '; idle' : '')),
        make('span', 'push actions', link(range, 'Zoom to it'), link({wait: null}, 'Close')),
    ], make('div', 'pair',
        make('div', 'frames scrolled', frames.length ? table(['Stack, innermost first'], frames, 0)
            : make('p', 'body faint', 'No look caught this wait, so it has no stack.')),
        Boolean(wait.holders) && make('div', 'holders',
            table(['Holder', 'Time', ''], waitRows(wait, wait.tid, range, wait.ns).slice(1), 0))));
    whole.classList.add('wait');
    return whole;
}
