/** @type {[string, number][]} */
const TIME_UNITS = [['hrs', 3.6e12], ['s', 1e9], ['ms', 1e6], ['us', 1e3], ['ns', 1]];

/** As the text reports print it. @param {number} ns */
export function formatDuration(ns) {
    const [unit, size] = TIME_UNITS.find(([, least]) => Math.abs(ns) >= least) ?? ['', 1];
    const value = ns / size;
    // printf rounds an exact half to the even digit, and toFixed rounds it up.
    const digits = (value * 8 % 4 === 1 ? value - 0.001 : value).toFixed(2);
    return digits.replace(/\.00$/, '') + unit;
}

/**
 * A time since the start, with the digits that tell it from its neighbours.
 * @param {number} ns
 * @param {number} stepNs
 */
export function formatMoment(ns, stepNs) {
    const [unit, size] = TIME_UNITS.slice(1).find(([, least]) => Math.abs(ns) >= least) ?? ['', 1];
    const digits = Math.ceil(Math.log10(size / Math.max(stepNs, 1)) - 1e-9);
    return (ns / size).toFixed(Math.max(digits, 0)) + unit;
}

/** @param {number} count @param {string} noun */
export function formatCount(count, noun) {
    return `${count.toLocaleString('en')} ${noun}${count === 1 ? '' : 's'}`;
}

/** A regular expression for just that text. @param {string} text */
export function exactly(text) {
    const quoted = text.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&');
    // A tag filter is split at these.
    return `^${quoted.replaceAll(',', '\\x2c').replaceAll('=', '\\x3d')}$`;
}
