// Draws a stretch of the timeline, and remembers where everything went.
import {formatCount, formatDuration, formatMoment} from './format.js';
import {INK, beginPainting, functionColour, paintText, spanColour, stateColour, themed, tint} from './paint.js';

/**
 * @typedef {[begin: number, duration: number, name: number, kind: number, count: number,
 *            request: number, isCut: number]} Slice
 * @typedef {{id: number, title: string, pid: number, tid: number, function: string,
 *     rows: Slice[][], lost: Slice[],
 *            deeper: number}} Track
 * @typedef {[begin: number, end: number, value: number, text: string]} Point
 * @typedef {{pid: number, process: string, points: Point[]}} ChartLine
 * @typedef {{name: string, processes: number, lines: ChartLine[]}} Chart
 * @typedef {import('./server.js').Answer & {
 *     first_ns: number, last_ns: number, start: number, end: number, events: number,
 *     tracks: Track[], track_count: number, names: string[], flows: number[][],
 *     hidden_flows: number, metric_names: string[], charts: Chart[], first: number, chosen: number,
 * }} Timeline
 * @typedef {{start: number, end: number}} Range
 * @typedef {{x: number, y: number, width: number, height: number, describe: () => string[],
 *            slice?: Slice, tid?: number}} Spot
 */

export const KINDS = ['span', 'call', 'request', 'CPU sample', 'mark', 'loss', 'wait', 'run'];
export const [SPAN, CALL, REQUEST, SAMPLE, MARK, LOST, WAIT, RUNNING] = KINDS.keys();
export const GUTTER = 170;
const [ROW, TRACK_PADDING, CHART, AXIS] = [18, 6, 46, 24];
/** In place of a track's position, for an arrow's end on one that is not drawn. */
const ABOVE = -1;
const LINE_HUES = [260, 160, 50, 330, 200, 110, 20, 295];

/** @param {Track} track */
const heightOf = (track) => Math.max(track.rows.length, 2) * ROW + 2 * TRACK_PADDING;

/** Where each track begins on the canvas. @param {Timeline} timeline */
export function topsOf({tracks, charts}) {
    let bottom = charts.length * CHART;
    return tracks.map((track) => (bottom += heightOf(track)) - heightOf(track));
}

/** @param {Slice} slice @param {string} name */
function describeSlice([begin, duration, , kind, count, request, isCut], name) {
    const when = formatMoment(begin, 1000);
    if (count > 1)
        return [`${name}, among ${formatCount(count, kind >= WAIT ? 'state' : KINDS[kind])}`,
            `over ${formatDuration(duration)}, from ${when}; zoom in to tell them apart`];
    return [name,
        kind === MARK ? `at ${when}` : `${KINDS[kind]} of ${formatDuration(duration)}, from ${when}`,
        request ? `request ${request}` : '', isCut ? 'its end is not in the recording' : '',
        kind === WAIT ? 'click for its stack' : ''];
}

/** @param {number} kind @param {string} name */
function colourOf(kind, name) {
    if (kind === WAIT || kind === RUNNING)
        return stateColour(name.split(' ')[0]);
    if (kind === CALL || kind === SAMPLE)
        return functionColour(name);
    return kind === SPAN ? spanColour(name) : tint(305, 0.8);
}

export class TrackPainter {
    /** @type {Spot[]} */
    spots = [];
    colours = Object.fromEntries(['text', 'faint', 'line', 'accent', 'accent-wash', 'danger', 'surface']
        .map((name) => [name, themed(name)]));

    /**
     * @param {HTMLCanvasElement} canvas
     * @param {Timeline} timeline
     * @param {Range} range
     * @param {number} origin the time that the axis counts from
     */
    constructor(canvas, timeline, range, origin) {
        this.timeline = timeline;
        this.range = range;
        this.origin = origin;
        this.width = canvas.clientWidth;
        this.height = timeline.tracks.reduce(
            (sum, track) => sum + heightOf(track), timeline.charts.length * CHART);
        this.context = beginPainting(canvas, this.height);
        const roughStep = (range.end - range.start) / (this.width - GUTTER) * 110;
        const decade = 10 ** Math.floor(Math.log10(Math.max(roughStep, 1)));
        this.step = decade * ([1, 2, 5].find((factor) => factor * decade >= roughStep) ?? 10);
    }

    /** @param {number} time */
    xOf(time) {
        const {start, end} = this.range;
        return GUTTER + (time - start) / (end - start) * (this.width - GUTTER);
    }

    /** Its left and its width, within the view. @param {number} begin @param {number} end */
    extent(begin, end) {
        const left = Math.max(this.xOf(begin), GUTTER);
        return [left, Math.min(this.xOf(end), this.width) - left];
    }

    ticks() {
        const first = Math.ceil((this.range.start - this.origin) / this.step);
        const count = Math.floor((this.range.end - this.origin) / this.step) - first + 1;
        return Array.from({length: Math.min(count, 100)}, (_, index) => (first + index) * this.step);
    }

    /** @param {HTMLCanvasElement} canvas @param {Range | null} selection */
    paintAxis(canvas, selection) {
        const context = beginPainting(canvas, AXIS);
        context.fillStyle = this.colours.surface;
        context.fillRect(0, 0, this.width, AXIS);
        if (selection) {
            const [x, width] = this.extent(selection.start, selection.end);
            context.fillStyle = this.colours.accent;
            context.fillRect(x, AXIS - 3, Math.max(width, 0), 3);
        }
        for (const tick of this.ticks()) {
            const x = Math.round(this.xOf(this.origin + tick));
            context.fillStyle = this.colours.line;
            context.fillRect(x, 6, 1, AXIS - 9);
            context.fillStyle = this.colours.faint;
            const label = formatMoment(tick, this.step);
            if (x + 5 + context.measureText(label).width < this.width)
                context.fillText(label, x + 5, AXIS / 2);
        }
    }

    /** @param {number} y @param {string} title @param {string} detail */
    paintHeading(y, title, detail) {
        const {context, colours} = this;
        context.fillStyle = colours.line;
        context.fillRect(0, y, this.width, 1);
        context.fillStyle = colours.text;
        paintText(context, title, 12, y + 15, GUTTER - 18);
        context.fillStyle = colours.faint;
        paintText(context, detail, 12, y + 32, GUTTER - 18);
        this.spots.push({x: 0, y, width: GUTTER, height: 2 * ROW, describe: () => [title, detail]});
    }

    /** Its scale includes zero. @param {Chart} chart @param {number} top */
    paintChart(chart, top) {
        const {context} = this;
        const points = chart.lines.flatMap((line) => line.points).sort((a, b) => a[2] - b[2]);
        const [low, high] = [Math.min(points[0]?.[2] ?? 0, 0), Math.max(points.at(-1)?.[2] ?? 0, 0)];
        const yOf = (/** @type {number} */ value) =>
            top + CHART - 2 - (value - low) / (high - low || 1) * (CHART - 9);
        const isPart = chart.processes > chart.lines.length;
        this.paintHeading(top, chart.name, isPart ? `${chart.lines.length} of ${chart.processes} processes`
            : points.length ? `up to ${points.at(-1)?.[3]}` : '');
        chart.lines.forEach((line, index) => {
            for (const [begin, end, value] of line.points) {
                const [x, width] = this.extent(begin, end).map((pixels) => Math.max(pixels, 0));
                context.fillStyle = `oklch(0.62 0.15 ${LINE_HUES[index]} / 0.16)`;
                context.fillRect(x, yOf(value), width, yOf(0) - yOf(value));
                context.fillStyle = `oklch(0.62 0.15 ${LINE_HUES[index]})`;
                context.fillRect(x, yOf(value) - 0.75, width, 1.5);
            }
        });
        for (const [begin, end] of points) {
            const [x, width] = this.extent(begin, end);
            const middle = (begin + end) / 2;
            const describe = () => [chart.name, ...chart.lines.flatMap((line) => line.points
                .filter((point) => point[0] <= middle && middle < point[1])
                .map((point) => `${point[3]} in ${line.process} ${line.pid}`))];
            this.spots.push({x, y: top, width, height: CHART, describe});
        }
    }

    /** @param {Slice} slice @param {number} y @param {number} height @param {number} tid */
    paintSlice(slice, y, height, tid) {
        const {context, colours} = this;
        const [begin, duration, index, kind, count] = slice;
        const name = this.timeline.names[index];
        const [x, exactWidth] = this.extent(begin, begin + duration);
        if (exactWidth < 0)
            return;
        const width = Math.max(exactWidth, kind === MARK || kind === LOST ? 2 : 0.75);
        if (kind === LOST) {
            context.fillStyle = `color-mix(in srgb, ${colours.danger} 22%, transparent)`;
            context.fillRect(x, y, width, height);
            context.fillStyle = colours.danger;
            context.fillRect(x, y, width, 3);
        } else if (kind === MARK) {
            context.fillStyle = colours.faint;
            context.fillRect(x, y + 6, width, height - 12);
        } else if (kind === SAMPLE) {
            // A strip with no name, as it stands for a period and was not timed like a call.
            context.fillStyle = colourOf(kind, name);
            context.fillRect(x, y + 7, width, height - 11);
        } else {
            context.fillStyle = colourOf(kind, name);
            context.fillRect(x, y, width > 4 ? width - 0.5 : width, height - 1);
        }
        context.fillStyle = kind === LOST ? colours.danger : INK;
        if (count === 1 && kind !== SAMPLE)
            paintText(context, name, x + 4, y + (kind === LOST ? 14 : ROW / 2), width - 8);
        this.spots.push({x: x - 1, y, width: width + 2, height, slice, tid,
            describe: () => describeSlice(slice, name)});
    }

    /** @param {Track} track @param {number} top */
    paintTrack(track, top) {
        this.paintHeading(top, track.title,
            track.deeper ? `${track.deeper} more levels`
                : track.pid ? `process ${track.pid}` : track.function);
        for (const slice of track.lost)
            this.paintSlice(slice, top + 1, heightOf(track) - 1, track.tid);
        track.rows.forEach((row, depth) => {
            for (const slice of row)
                this.paintSlice(slice, top + TRACK_PADDING + depth * ROW, ROW, track.tid);
        });
    }

    /** @param {number[]} middles of the tracks */
    paintFlows(middles) {
        const {context} = this;
        context.save();
        context.beginPath();
        context.rect(GUTTER, 0, this.width, this.height);
        context.clip();
        context.strokeStyle = context.fillStyle = this.colours.accent;
        const within = (/** @type {number} */ time) => Math.min(Math.max(this.xOf(time), -1e4), 1e4);
        const yOf = (/** @type {number} */ track) => middles[track] ?? (track === ABOVE ? -ROW : this.height + ROW);
        const titleOf = (/** @type {number} */ track) => this.timeline.tracks[track]?.title ?? 'a track out of view';
        for (const [fromTrack, fromTime, toTrack, toTime] of this.timeline.flows) {
            const [x0, y0, x1, y1] = [within(fromTime), yOf(fromTrack), within(toTime), yOf(toTrack)];
            const describe = () => [`from ${titleOf(fromTrack)} to ${titleOf(toTrack)}`,
                `flow of ${formatDuration(toTime - fromTime)}, from ${formatMoment(fromTime, 1000)}`];
            for (const [x, y] of [[x0, y0], [x1, y1]])
                this.spots.push({x: x - 3, y: y - 4, width: 6, height: 8, describe});
            const way = y1 > y0 ? 1 : -1;
            const bend = Math.max(Math.abs(y1 - y0) / 2, 20);
            context.beginPath();
            context.moveTo(x0, y0);
            context.bezierCurveTo(x0, y0 + way * bend, x1, y1 - way * bend, x1, y1 - way * 5);
            context.stroke();
            context.beginPath();
            context.arc(x0, y0, 2, 0, 2 * Math.PI);
            context.moveTo(x1, y1);
            context.lineTo(x1 - 3.5, y1 - way * 7);
            context.lineTo(x1 + 3.5, y1 - way * 7);
            context.fill();
        }
        context.restore();
    }

    /** @param {Range | null} selection */
    paint(selection) {
        const {context, timeline} = this;
        context.fillStyle = this.colours.line;
        for (const tick of this.ticks())
            context.fillRect(Math.round(this.xOf(this.origin + tick)), 0, 0.5, this.height);
        timeline.charts.forEach((chart, index) => this.paintChart(chart, index * CHART));
        const tops = topsOf(timeline);
        this.paintFlows(timeline.tracks.map((track, index) => {
            this.paintTrack(track, tops[index]);
            context.fillStyle = this.colours.faint;
            if (index && track.pid !== timeline.tracks[index - 1].pid)
                context.fillRect(0, tops[index] - 1, this.width, 2);
            return tops[index] + heightOf(track) / 2;
        }));
        if (!selection)
            return;
        const [x, width] = this.extent(selection.start, selection.end);
        context.fillStyle = this.colours['accent-wash'];
        context.fillRect(x, 0, Math.max(width, 0), this.height);
    }
}
