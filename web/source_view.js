import {card, emptyState, fill, make, row, styled, table} from './dom.js';
import {noSamples} from './empty_profile.js';
import {exactly} from './format.js';
import {ask} from './server.js';
import {PROFILE_KEYS, get, pick} from './state.js';

/**
 * @typedef {[number: number, flat: string, cum: string, share: number, text: string]} Line
 * @typedef {{name: string, file: string, flat: string, cum: string, share: string,
 *            problem: string, is_newer: boolean, lines: Line[]}} Routine
 * @typedef {import('./server.js').ProfileAnswer & {routines: Routine[], count: number,
 *            has_names: boolean}} Source
 * @typedef {import('./server.js').Answer & {text: string}} Assembly
 */

/** How many functions get their machine code at once. */
const DISASSEMBLED = 3;

/** @param {Line} line */
function lineRow([number, flat, cum, share, text]) {
    const cells = [flat, cum].map((figure) => figure === '.' ? '' : figure);
    return styled(row(...cells, make('td', 'faint', String(number)), make('td', 'code', text)), {
        '--share': share ? `${6 + 34 * Math.min(Math.abs(share), 1)}%` : '0%',
        '--tint': share < 0 ? 'var(--cold)' : 'var(--heat)',
    });
}

/** @param {Assembly} assembly */
function machineCode({text}) {
    if (!text)
        return make('p', 'body faint', 'No machine code: it was only ever inlined, or its binary is not here.');
    return make('pre', 'assembly', ...text.trimEnd().split('\n').slice(1).map(
        (line) => make('div', /^ +\S+ +\d\S* +[\da-f]+:/.test(line) ? 'hot' : '', line)));
}

/** @param {Routine} routine @param {Assembly | undefined} assembly */
function routineCard(routine, assembly) {
    const problem = routine.file ? routine.problem
        : 'Its binary has no line numbers. Build it with -g, or install its debug package.';
    return card(
        [make('h2', {className: 'name clipped', title: routine.name}, routine.name),
            make('span', {className: 'faint clipped', title: routine.file}, routine.file),
            make('span', 'push', `flat ${routine.flat}, cumulative ${routine.cum} (${routine.share})`)],
        routine.is_newer && make('div', 'notice',
            'This file was changed after the recording, so the costs may stand beside the wrong lines.'),
        make('div', assembly ? 'pair' : '', routine.lines.length > 0 &&
            make('div', 'listing', table(['Flat', 'Cum.', 'Line', ''], routine.lines.map(lineRow), 3)),
        assembly ? machineCode(assembly) : null),
        make('div', 'footing', problem));
}

/** @param {Source} source @param {Assembly[]} assemblies @param {import('./server.js').Summary} summary */
function sourceCards(source, assemblies, summary) {
    if (!source.count && source.has_samples && !source.has_names)
        return [emptyState('This profile has no names', 'Its binary gives them:', 'dwell web BINARY PROFILE')];
    if (!source.count && source.has_samples && get('list'))
        return [emptyState('No function matches', 'Clear the pattern to see the costliest ones.')];
    if (!source.count)
        return [noSamples(source, summary)];
    const {length} = source.routines;
    return [...source.routines.map((routine, index) => routineCard(routine, assemblies[index])),
        length < source.count && make('p', 'faint',
            `These are ${length} of ${source.count} functions, by flat cost` +
        `${get('list') ? '' : ', and first those whose source is here'}. Name one to see it.`)];
}

/** @param {HTMLElement} root @param {import('./server.js').Summary} summary @returns {import('./server.js').View} */
export function sourceView(root, summary) {
    return {
        async update() {
            /** @type {Source} */
            const source = await ask('source', pick([...PROFILE_KEYS, 'list']));
            /** @type {(routine: Routine) => Promise<Assembly>} */
            const disassemble = ({name}) => ask('assembly', {...pick(PROFILE_KEYS), list: exactly(name)});
            const assemblies = await Promise.all(
                source.routines.slice(0, get('assembly') === '1' ? DISASSEMBLED : 0).map(disassemble));
            fill(root, ...sourceCards(source, assemblies, summary));
            return [source, ...assemblies];
        },
    };
}
