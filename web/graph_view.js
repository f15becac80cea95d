// The call graph, from the drawing operations of Graphviz's JSON.
import {button, card, describeTotal, fill, make} from './dom.js';
import {noSamples} from './empty_profile.js';
import {exactly} from './format.js';
import {isDark} from './paint.js';
import {ask} from './server.js';
import {PROFILE_KEYS, change, get, pick, remember} from './state.js';

/**
 * @typedef {{op: string, color?: string, style?: string, points?: number[][], size?: number,
 *            pt?: number[], align?: string, width?: number, text?: string}} Operation
 * @typedef {{name?: string, tooltip?: string, penwidth?: string, nodes?: number[],
 *            _draw_?: Operation[], _hdraw_?: Operation[], _ldraw_?: Operation[]}} Part
 * @typedef {import('./server.js').ProfileAnswer & {
 *     is_empty: boolean, graph: {bb: string, objects: Part[], edges?: Part[]},
 *     identities?: [title: string, identity: string][],
 * }} Graph
 */

const ZOOM_STEP = 1.3;
const DRAG_PIXELS = 4;
const SETTLING_MS = 100;

/** @param {string} tag @param {Record<string, string | number>} attributes */
function shape(tag, attributes, text = '') {
    const element = document.createElementNS('http://www.w3.org/2000/svg', tag);
    for (const [name, value] of Object.entries(attributes))
        element.setAttribute(name, String(value));
    element.textContent = text;
    return element;
}

/** -dot has pprof's green for what shrank, and the page has blue. @param {string} colour as #rrggbb */
function pageColour(colour) {
    const [red, green, blue] = colour.match(/\w\w/g) ?? [];
    return colour === '#000000' ? 'gray' : red && green > red ? `#${blue}${red}${green}` : colour;
}

/** Graphviz's y runs upwards. @param {Part} part @param {Map<string, string> | null} identities null for an edge */
function drawPart(part, identities) {
    const isEdge = !identities;
    const group = shape('g', {'stroke-width': part.penwidth ?? 1, 'fill': 'none'});
    const pen = {stroke: 'gray', size: 10, dashes: 'none'};
    for (const step of [part._draw_, part._hdraw_, part._ldraw_].flatMap((steps) => steps ?? [])) {
        const points = step.points?.map(([x, y]) => `${x},${-y}`) ?? [];
        const {stroke} = pen;
        if (step.op === 'c')
            pen.stroke = `color-mix(in srgb, ${pageColour(step.color ?? 'gray')}, ` +
                `white ${isDark() ? 20 : 0}%)`;
        else if (step.op === 'S')
            pen.dashes = step.style === 'dotted' ? '2 5' : pen.dashes;
        else if (step.op === 'F')
            pen.size = step.size ?? pen.size;
        else if (step.op === 'b')
            group.append(shape('path', {
                'd': `M${points[0]}C${points.slice(1).join(' ')}`, stroke, 'stroke-dasharray': pen.dashes,
            }));
        else if (step.op === 'P' || step.op === 'p')
            group.append(shape('polygon', {
                'points': points.join(' '), stroke, 'fill': stroke, 'fill-opacity': isEdge ? 1 : 0.12,
            }));
        else if (step.op === 'T' && step.pt)
            group.append(shape('text', {
                'x': step.pt[0], 'y': -step.pt[1], 'font-size': pen.size,
                'text-anchor': step.align === 'l' ? 'start' : 'middle',
            }, step.text));
    }
    const tooltip = (part.tooltip ?? '').replace(/\\(.)/g, '$1').replaceAll('&amp;', '&');
    if (tooltip)
        group.append(shape('title', {}, tooltip));
    const title = tooltip.replace(/ \([^(]*\)$/, '');
    const identity = identities && (identities.get(title) ?? title);
    if (identity) {
        const focus = () => change({focus: exactly(identity), box: null});
        group.classList.add('node');
        group.tabIndex = 0;
        group.onclick = focus;
        group.onkeydown = (event) => {
            if (event.key === 'Enter')
                focus();
        };
    }
    return group;
}

/** @param {HTMLElement} root @param {import('./server.js').Summary} summary @returns {import('./server.js').View} */
export function graphView(root, summary) {
    const svg = /** @type {SVGSVGElement} */ (shape('svg', {}));
    const frame = make('div', 'graph', svg);
    const box = svg.viewBox.baseVal;
    let whole = '0 0 1 1';
    let timer = 0;
    const rememberSoon = () => {
        clearTimeout(timer);
        timer = setTimeout(() => svg.isConnected &&
            remember({box: [box.x, box.y, box.width, box.height].map(Math.round).join('_')}), SETTLING_MS);
    };
    const fit = () => {
        clearTimeout(timer);
        svg.setAttribute('viewBox', whole);
        remember({box: null});
    };
    /** @param {number} factor @param {{x: number, y: number}} fixed the point that stays */
    const zoom = (factor, fixed = {x: box.x + box.width / 2, y: box.y + box.height / 2}) => {
        box.x = fixed.x - (fixed.x - box.x) / factor;
        box.y = fixed.y - (fixed.y - box.y) / factor;
        box.width /= factor;
        box.height /= factor;
        rememberSoon();
    };
    /** @param {number} x @param {number} y in pixels */
    const pan = (x, y) => {
        const scale = svg.getScreenCTM()?.a ?? 1;
        box.x += x / scale;
        box.y += y / scale;
        rememberSoon();
    };
    let dragged = 0;
    frame.onpointerdown = () => (dragged = 0);
    frame.onpointermove = (event) => {
        if (!event.buttons)
            return;
        pan(-event.movementX, -event.movementY);
        dragged += Math.hypot(event.movementX, event.movementY);
        if (dragged > DRAG_PIXELS)
            frame.setPointerCapture(event.pointerId);
    };
    frame.onwheel = (event) => {
        event.preventDefault();
        const point = new DOMPoint(event.clientX, event.clientY);
        zoom(ZOOM_STEP ** (-event.deltaY / 100), point.matrixTransform(svg.getScreenCTM()?.inverse()));
    };
    /** @type {Record<string, () => void>} */
    const keys = {
        w: () => zoom(ZOOM_STEP), s: () => zoom(1 / ZOOM_STEP), Escape: fit,
        ArrowLeft: () => pan(-80, 0), ArrowRight: () => pan(80, 0),
        ArrowUp: () => pan(0, -80), ArrowDown: () => pan(0, 80),
    };
    return {
        async update() {
            /** @type {Graph} */
            const answer = await ask('graph', {...pick(PROFILE_KEYS), nodecount: get('nodecount')});
            const {bb, objects, edges = []} = answer.graph;
            const [, , width, height] = bb.split(',').map(Number);
            const [least, margin] = [700, 20];
            const shown = Math.max(height, least);
            const top = -(height + shown) / 2 - margin;
            whole = [-margin, top, width + 2 * margin, shown + 2 * margin].join(' ');
            const identities = new Map(answer.identities);
            fill(svg, ...edges.map((edge) => drawPart(edge, null)),
                ...objects.filter((part) => !part.nodes).map((part) => drawPart(part, identities)));
            svg.setAttribute('viewBox', /^(-?\d+_){2}\d+_\d+$/.test(get('box')) ? get('box').replaceAll('_', ' ') : whole);
            fill(root, answer.is_empty ? noSamples(answer, summary) : card(
                [make('h2', '', ...describeTotal(answer)),
                    make('span', 'faint clipped', 'Drag to move, and click a function to focus on it.'),
                    button('+', keys.w, {className: 'push', ariaLabel: 'Zoom in'}),
                    button('−', keys.s, {ariaLabel: 'Zoom out'}), button('Fit', fit)],
                frame));
            return [answer];
        },
        press(key) {
            keys[key]?.();
            return key in keys;
        },
    };
}
