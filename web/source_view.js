import {card, emptyState, fill, make, noSamples, row, styled, table} from './dom.js';
import {ask} from './server.js';
import {PROFILE_KEYS, get, pick} from './state.js';

/**
 * @typedef {[number: number, flat: string, cum: string, share: number, text: string]} Line
 * @typedef {{name: string, file: string, flat: string, cum: string, share: string,
 *            problem: string, lines: Line[]}} Routine
 * @typedef {import('./server.js').ProfileAnswer & {routines: Routine[], count: number}} Source
 */

/** @param {Line} line */
function lineRow([number, flat, cum, share, text]) {
    const cells = [flat, cum].map((figure) => figure === '.' ? '' : figure);
    return styled(row(...cells, make('td', 'faint', String(number)), make('td', 'code', text)), {
        '--share': share ? `${6 + 34 * Math.min(Math.abs(share), 1)}%` : '0%',
        '--tint': share < 0 ? 'var(--cold)' : 'var(--heat)',
    });
}

/** @param {Routine} routine */
function routineCard(routine) {
    const problem = routine.file ? routine.problem
        : 'Its binary has no line numbers. Build it with -g, or install its debug package.';
    return card(
        [make('h2', {className: 'name clipped', title: routine.name}, routine.name),
            make('span', {className: 'faint clipped', title: routine.file}, routine.file),
            make('span', 'push', `flat ${routine.flat}, cumulative ${routine.cum} (${routine.share})`)],
        routine.lines.length > 0 &&
            make('div', 'listing', table(['Flat', 'Cum.', 'Line', ''], routine.lines.map(lineRow), 3)),
        make('div', 'footing', problem));
}

/** @param {Source} source */
function sourceCards(source) {
    if (!source.count && source.has_total && get('list'))
        return [emptyState('No function matches', 'Clear the pattern to see the costliest ones.')];
    if (!source.count)
        return [noSamples(source)];
    const {length} = source.routines;
    return [...source.routines.map(routineCard), length < source.count && make('p', 'faint',
        `These are ${length} of ${source.count} functions, by flat cost` +
        `${get('list') ? '' : ', and first those whose source is here'}. Name one to see it.`)];
}

/** @param {HTMLElement} root @returns {import('./server.js').View} */
export function sourceView(root) {
    return {
        async update() {
            /** @type {Source} */
            const source = await ask('source', pick([...PROFILE_KEYS, 'list']));
            fill(root, ...sourceCards(source));
            return [source];
        },
    };
}
