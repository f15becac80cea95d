// The timeline's canvas: zooming, moving and selecting. It redraws at once what it has, and its
// owner then fetches the detail.
import {hideTooltip, make, showTooltip} from './dom.js';
import {formatDuration} from './format.js';
import {GUTTER, REQUEST, TrackPainter, WAIT} from './track_painter.js';

/**
 * @typedef {import('./track_painter.js').Range} Range
 * @typedef {import('./track_painter.js').Timeline} Timeline
 * @typedef {object} Listener
 * @property {(range: Range | null, isSmallStep: boolean) => void} move null for the whole
 * @property {(range: Range) => void} [select] without it, a drag zooms
 * @property {(id: number) => void} [openRequest]
 * @property {(tid: number, time: number) => void} [openWait]
 */

const ZOOM_STEP = 1.6;
const NARROWEST_NS = 50;
const DRAG_PIXELS = 4;
const SETTLING_MS = 50;

export class TrackChart {
    axis = make('canvas', 'axis');
    canvas = make('canvas', {tabIndex: 0, role: 'application', ariaLabel: 'Timeline'});
    element = make('div', 'tracks', this.axis, this.canvas);
    range = {start: 0, end: 1};
    origin = 0;
    timer = 0;
    /** @type {Timeline | undefined} */
    timeline;
    /** @type {Range | null} */
    selection = null;
    /** Where a drag began. @type {number | null} */
    anchor = null;
    /** @type {import('./track_painter.js').Spot[]} */
    spots = [];

    /** @param {Listener} listener */
    constructor(listener) {
        this.listener = listener;
        const {element} = this;
        element.onwheel = (event) => this.wheel(event);
        element.onpointerdown = (event) => {
            this.anchor = event.button ? null : this.xOf(event);
            element.setPointerCapture(event.pointerId);
        };
        element.onpointermove = (event) => this.hover(event);
        element.onpointerup = (event) => this.release(event);
        element.onpointerleave = element.onpointercancel = () => {
            this.anchor = null;
            hideTooltip();
        };
    }

    /** The pixels that time is drawn in. */
    get plotWidth() {
        return Math.max(this.element.clientWidth - GUTTER, 100);
    }

    /** @param {Timeline} timeline @param {Range | null} selection @param {number} origin */
    show(timeline, selection, origin = 0) {
        Object.assign(this, {timeline, selection, origin});
        if (!this.timer)
            this.range = {start: timeline.start, end: timeline.end};
        this.paint(selection);
    }

    /** @param {Range | null} selection */
    paint(selection) {
        if (!this.timeline)
            return;
        const painter = new TrackPainter(this.canvas, this.timeline, this.range, this.origin);
        painter.paintAxis(this.axis, selection);
        painter.paint(selection);
        this.spots = painter.spots;
    }

    /** @param {MouseEvent} event */
    xOf(event) {
        return event.clientX - this.canvas.getBoundingClientRect().left;
    }

    /** @param {number} x */
    timeAt(x) {
        const share = Math.min(Math.max((x - GUTTER) / this.plotWidth, 0), 1);
        return Math.round(this.range.start + share * (this.range.end - this.range.start));
    }

    /** @param {number} start @param {number} end @param {boolean} isSmallStep */
    moveTo(start, end, isSmallStep) {
        const {first_ns: first = 0, last_ns: last = 1} = this.timeline ?? {};
        const length = Math.round(Math.min(Math.max(end - start, NARROWEST_NS), last - first));
        const from = Math.round(Math.min(Math.max(start, first), last - length));
        this.range = {start: from, end: from + length};
        this.paint(this.selection);
        clearTimeout(this.timer);
        const tell = () => {
            this.timer = 0;
            this.listener.move(length < last - first ? this.range : null, isSmallStep);
        };
        if (isSmallStep)
            this.timer = setTimeout(tell, SETTLING_MS);
        else
            tell();
    }

    /** @param {number} factor @param {number} fixed the time that stays in place */
    zoom(factor, fixed = (this.range.start + this.range.end) / 2) {
        const {start, end} = this.range;
        this.moveTo(fixed - (fixed - start) / factor, fixed + (end - fixed) / factor, true);
    }

    /** @param {number} share of the view */
    pan(share) {
        const {start, end} = this.range;
        this.moveTo(start + share * (end - start), end + share * (end - start), true);
    }

    /** @param {WheelEvent} event */
    wheel(event) {
        if (event.ctrlKey || event.metaKey)
            this.zoom(ZOOM_STEP ** (-event.deltaY / 100), this.timeAt(this.xOf(event)));
        else if (event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY))
            this.pan((event.deltaX || event.deltaY) / this.plotWidth);
        else
            return;
        event.preventDefault();
    }

    /** @param {MouseEvent} event */
    spotUnder(event) {
        if (event.clientY < this.axis.getBoundingClientRect().bottom)
            return undefined;
        const [x, y] = [this.xOf(event), event.clientY - this.canvas.getBoundingClientRect().top];
        return this.spots.findLast(
            (spot) => spot.x <= x && x < spot.x + spot.width && spot.y <= y && y < spot.y + spot.height);
    }

    /** @param {MouseEvent} event @returns {Range | null} */
    dragged(event) {
        if (this.anchor === null || Math.abs(this.xOf(event) - this.anchor) < DRAG_PIXELS)
            return null;
        const [start, end] = [this.anchor, this.xOf(event)].map((x) => this.timeAt(x)).sort((a, b) => a - b);
        return start < end ? {start, end} : null;
    }

    /** @param {MouseEvent} event */
    hover(event) {
        const range = this.dragged(event);
        const spot = this.spotUnder(event);
        const [title, ...lines] = range ? [formatDuration(range.end - range.start)] : spot?.describe() ?? [];
        this.element.style.cursor = range ? 'col-resize' : spot?.slice ? 'pointer' : 'crosshair';
        if (range)
            this.paint(range);
        if (title === undefined)
            hideTooltip();
        else
            showTooltip(event, title, ...lines);
    }

    /** @param {MouseEvent} event */
    release(event) {
        const range = this.dragged(event);
        const {slice, tid} = (this.anchor === null ? undefined : this.spotUnder(event)) ?? {};
        const {select, openRequest, openWait} = this.listener;
        this.anchor = null;
        if (range && select) {
            select(range);
        } else if (range) {
            this.moveTo(range.start, range.end, false);
        } else if (slice) {
            const [begin, duration, , kind, count, request] = slice;
            const margin = duration / 10 || (this.range.end - this.range.start) / 20;
            if (kind === REQUEST && request && openRequest)
                openRequest(request);
            else if (kind === WAIT && count === 1 && tid && openWait)
                openWait(tid, begin);
            else
                this.moveTo(begin - margin, begin + duration + margin, false);
        }
    }

    /** @param {string} key */
    press(key) {
        const {selection, listener} = this;
        /** @type {Record<string, () => void>} */
        const keys = {
            w: () => this.zoom(ZOOM_STEP),
            s: () => this.zoom(1 / ZOOM_STEP),
            a: () => this.pan(-0.2),
            d: () => this.pan(0.2),
            r: () => listener.select?.(this.range),
            z: () => selection && this.moveTo(selection.start, selection.end, false),
            Escape: () => listener.move(null, false),
        };
        keys[key]?.();
        return key in keys;
    }
}
