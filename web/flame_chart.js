// Draws the boxes of a flame graph, and follows the pointer and the keys over them.
import {hideTooltip, make, showTooltip} from './dom.js';
import {INK, beginPainting, functionColour, paintText, themed, tint} from './paint.js';

/**
 * @typedef {[path: string, name: number, depth: number, start: number, width: number,
 *            cum: string, percent: string, change: number]} SentBox
 * @typedef {import('./server.js').ProfileAnswer & {
 *     boxes: SentBox[], names: [string, boolean, string?][], hidden: number, zoom_depth: number,
 *     has_losses: boolean, matched?: string, matched_share?: string,
 * }} Flame
 * @typedef {{path: string, name: string, identity: string, matches: boolean, depth: number, start: number,
 *            width: number, cum: string, percent: string, change: number}} Box
 */

const ROW = 20;
const HUES = {gain: 25, loss: 255, match: 310};

export class FlameChart {
    canvas = make('canvas', {tabIndex: 0, role: 'application', ariaLabel: 'Flame graph'});
    /** @type {Box[][]} */
    rows = [];
    /** The one that the keys act on. @type {Box | undefined} */
    cursor;
    /** @type {Flame | undefined} */
    flame;

    /** @param {(box: Box) => void} onChoose @param {(box: Box) => void} onMove */
    constructor(onChoose, onMove = () => {}) {
        this.onChoose = onChoose;
        this.onMove = onMove;
        this.canvas.onmouseleave = hideTooltip;
        this.canvas.onmousemove = (event) => this.hover(event);
        this.canvas.onclick = (event) => {
            const box = this.boxUnder(event);
            if (box)
                onChoose(box);
        };
    }

    /** @param {Flame} flame */
    show(flame) {
        this.flame = flame;
        this.rows = [];
        for (const [path, index, depth, start, width, cum, percent, change] of flame.boxes) {
            const [name, matches, identity = name] = flame.names[index];
            (this.rows[depth] ??= []).push(
                {path, name, identity, matches, depth, start, width, cum, percent, change});
        }
        this.cursor = this.rows[flame.zoom_depth]?.[0];
        this.paint();
    }

    /** @param {Box} box */
    colourOf(box) {
        if (box.matches)
            return tint(HUES.match, 1.15);
        if (this.flame?.has_base || this.flame?.has_losses)
            return tint(box.change < 0 ? HUES.loss : HUES.gain, Math.sqrt(Math.abs(box.change)) * 1.2);
        return box.depth ? functionColour(box.name) : tint(0, 0);
    }

    paint() {
        const context = beginPainting(this.canvas, this.rows.length * ROW);
        const scale = this.canvas.clientWidth;
        const ink = themed('text');
        const isSearching = this.flame?.matched !== undefined;
        for (const box of this.rows.flat()) {
            const [x, y, width] = [box.start * scale, box.depth * ROW, box.width * scale];
            const isAside = isSearching ? !box.matches : box.depth < (this.flame?.zoom_depth ?? 0);
            context.globalAlpha = isAside ? 0.4 : 1;
            context.fillStyle = this.colourOf(box);
            context.fillRect(x, y, width > 3 ? width - 1 : width, ROW - 1);
            context.globalAlpha = isAside ? 0.7 : 1;
            context.fillStyle = isAside ? ink : INK;
            paintText(context, box.name, x + 4, y + ROW / 2, width - 8);
        }
        if (this.cursor?.depth) {
            const {start, depth, width} = this.cursor;
            context.globalAlpha = 1;
            context.strokeStyle = ink;
            context.strokeRect(start * scale + 0.5, depth * ROW + 0.5, width * scale - 2, ROW - 2);
        }
    }

    /** @param {MouseEvent} event */
    boxUnder(event) {
        const x = event.offsetX / this.canvas.clientWidth;
        return this.rows[Math.floor(event.offsetY / ROW)]?.find(
            (box) => box.start <= x && x < box.start + box.width);
    }

    /** @param {MouseEvent} event */
    hover(event) {
        const box = this.boxUnder(event);
        this.canvas.style.cursor = box ? 'pointer' : '';
        if (box)
            showTooltip(event, box.name, `${box.cum} (${box.percent})`);
        else
            hideTooltip();
    }

    /** @param {Box} box @param {string} key */
    neighbour(box, key) {
        const holds = (/** @type {Box} */ outer, /** @type {Box} */ inner) =>
            Math.abs(inner.start + inner.width / 2 - outer.start - outer.width / 2) < outer.width / 2;
        if (key === 'ArrowUp')
            return this.rows[box.depth - 1]?.find((above) => holds(above, box));
        if (key === 'ArrowDown') {
            const children = this.rows[box.depth + 1]?.filter((below) => holds(box, below));
            return children?.sort((a, b) => b.width - a.width)[0];
        }
        const row = this.rows[box.depth];
        return row[row.indexOf(box) + (key === 'ArrowLeft' ? -1 : 1)];
    }

    /** @param {string} key */
    press(key) {
        if (!this.cursor || !(key === 'Enter' || key.startsWith('Arrow')))
            return false;
        if (key === 'Enter') {
            this.onChoose(this.cursor);
            return true;
        }
        this.cursor = this.neighbour(this.cursor, key) ?? this.cursor;
        this.paint();
        this.onMove(this.cursor);
        const y = this.canvas.getBoundingClientRect().top + this.cursor.depth * ROW;
        scrollBy(0, y - Math.min(Math.max(y, 3 * ROW), innerHeight - 2 * ROW));
        return true;
    }
}
