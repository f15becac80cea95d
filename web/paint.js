// What the canvases share: their sizing, the theme's colours, and labelled boxes.

export const isDark = () => document.documentElement.dataset.theme === 'dark';

/** @param {string} name of a variable in style.css */
export function themed(name) {
    return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
}

/** From 0 to 1. @param {string} text */
function hashOf(text) {
    let hash = 2166136261;
    for (let i = 0; i < text.length; i++)
        hash = Math.imul(hash ^ text.charCodeAt(i), 16777619);
    return (Math.imul(hash ^ hash >>> 15, 2246822519) >>> 0) / 2 ** 32;
}

/** What is written on a tint, in either theme. */
export const INK = '#1c2129';

/** @param {number} hue @param {number} strength 0 to 1 */
export function tint(hue, strength) {
    return isDark() ? `oklch(${0.66 + 0.07 * strength} ${0.125 * strength} ${hue})`
        : `oklch(${0.93 - 0.14 * strength} ${0.125 * strength} ${hue})`;
}

/** Warm for code, and grey for what is not, such as [kernel]. @param {string} name */
export function functionColour(name) {
    const hash = hashOf(name);
    return name.startsWith('[') ? tint(0, 0) : tint(32 + hash * 52, 0.75 + hash * 97 % 0.25);
}

/** Cool, to tell it from a call. @param {string} name */
export function spanColour(name) {
    return tint(150 + hashOf(name) * 125, 0.8);
}

/** Loud for the waits that hold work up, and quiet for those in which threads also idle. */
const STATE_TINTS = new Map([
    ['running', [145, 0.9]], ['lock', [20, 1]], ['disk', [60, 1]], ['network', [250, 0.9]],
    ['pipe', [210, 0.8]], ['runqueue', [105, 1]], ['gc', [330, 0.9]], ['sleep', [290, 0.45]],
    ['condition', [260, 0.2]], ['channel', [230, 0.2]], ['poll', [200, 0.2]], ['child', [320, 0.2]],
]);

/** @param {string} state "running", or a kind of wait */
export function stateColour(state) {
    const [hue, strength] = STATE_TINTS.get(state) ?? [0, 0];
    return tint(hue, strength);
}

/** Clears it, and gives it its height. @param {HTMLCanvasElement} canvas @param {number} height */
export function beginPainting(canvas, height) {
    canvas.style.height = `${height}px`;
    canvas.width = Math.round(canvas.clientWidth * devicePixelRatio);
    canvas.height = Math.round(height * devicePixelRatio);
    const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext('2d'));
    context.scale(devicePixelRatio, devicePixelRatio);
    context.font = `11.5px ${themed('mono')}`;
    context.textBaseline = 'middle';
    return context;
}

/**
 * As much of the text as fits.
 * @param {CanvasRenderingContext2D} context
 * @param {string} text
 * @param {number} x
 * @param {number} y of its middle
 * @param {number} width
 */
export function paintText(context, text, x, y, width) {
    if (width < 20)
        return;
    const room = Math.floor(width / context.measureText('0').width);
    // Go's names begin with an import path, which tells them apart least.
    const short = text.length <= room ? text : text.replace(/^[\w.~-]+(\/[\w.~-]+)*\/(?=[\w%-]+\.)/, '');
    context.fillText(short.length <= room ? short : `${short.slice(0, room - 1)}…`, x, y, width);
}
