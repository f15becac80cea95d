// Why a view of a profile has nothing to show.
import {emptyState, link, make} from './dom.js';
import {get} from './state.js';

/** @param {import('./server.js').ProfileAnswer} answer @param {import('./server.js').Summary} summary */
export function noSamples(answer, summary) {
    const explain = (/** @type {string} */ reason, command = '') =>
        emptyState(`Nothing to show for ${answer.type}`, reason, command);
    if (answer.has_base && (answer.has_samples || !answer.has_total))
        return explain('There is no difference from the base.');
    if (answer.has_samples)
        return explain('Its samples have no frames, or their values add up to nothing.');
    if (answer.has_total)
        return explain('None is left by the filters above. Clear some of them.');
    if (answer.idle)
        return explain('All of it is threads that had nothing to do. Tick "Idle" to see them.');
    if (summary.sampled_types.includes(answer.type) && ['from', 'to', 'request', 'source'].some(get))
        return explain(`No sample fell in this ${get('request') ? 'request' : get('from') || get('to') ? 'range' : 'source'}.`);
    if (answer.type.startsWith('inuse_') && summary.is_recording)
        return explain('Nothing is in use at the end. Tick "At peak", or see alloc_space.');
    const others = summary.sampled_types.filter((type) => type !== answer.type);
    if (others.length) {
        const explanation = explain('There are no samples of this type. These have some:');
        explanation.append(make('p', 'actions', ...others.map((type) => link({sample_index: type}, type))));
        return explanation;
    }
    return !summary.is_recording ? explain('This profile has no samples.')
        : explain('The program was idle, or was recorded with --cpu=off. This takes CPU and heap samples:',
            'dwell record --heap -- COMMAND');
}
