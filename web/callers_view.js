// One function between its callers and its callees.
import {card, emptyState, fill, functionActions, link, make, meter, row, table, wideCell} from './dom.js';
import {noSamples} from './empty_profile.js';
import {ask} from './server.js';
import {PROFILE_KEYS, pick} from './state.js';

/**
 * @typedef {import('./server.js').Cost} Cost
 * @typedef {{rows: {name: string, function: string, cost: Cost}[], count: number}} Neighbours
 * @typedef {import('./server.js').ProfileAnswer & {
 *     function: string, is_found: boolean, flat: Cost, cum: Cost, callers: Neighbours, callees: Neighbours,
 * }} Callers
 */

/** @param {string} title @param {Neighbours} neighbours @param {Cost} whole @param {string} absence */
function neighbourCard(title, {rows, count}, whole, absence) {
    const shown = rows.map(({name, function: identity, cost: [text, percent, share]}) => row(
        text, make('span', 'faint', percent), meter(share / Math.abs(whole[2] || 1)),
        wideCell(name, identity ? link({function: identity}, name) : name)));
    const element = card([make('h3', '', title)], count > 0 && table(['Cost', '', '', 'Function'], shown, 3),
        make('div', 'footing', !count ? absence : count > rows.length && `The ${rows.length} costliest of ${count}.`));
    element.classList.add('whole-names', title.toLowerCase());
    return element;
}

/** @param {Callers} answer */
function cards({function: name, flat, cum, callers, callees}) {
    return [
        neighbourCard('Callers', callers, cum, 'It is at the root of its stacks.'),
        card([make('h2', {className: 'name clipped', title: name}, name), functionActions(name),
            make('span', 'push', `flat ${flat[0]} (${flat[1]}), cumulative ${cum[0]} (${cum[1]})`)]),
        neighbourCard('Callees', callees, cum, 'No sample is in a function that it calls.'),
    ];
}

/** @param {HTMLElement} root @param {import('./server.js').Summary} summary @returns {import('./server.js').View} */
export function callersView(root, summary) {
    return {
        async update() {
            /** @type {Callers} */
            const answer = await ask('callers', pick([...PROFILE_KEYS, 'function']));
            if (answer.is_found)
                fill(root, ...cards(answer));
            else if (answer.has_samples && answer.function)
                fill(root, emptyState(`No sample here has ${answer.function}`, 'Choose a function in Top, or clear a filter.'));
            else
                fill(root, noSamples(answer, summary));
            return [answer];
        },
    };
}
