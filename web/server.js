// Asks the server, whose answers src/web/ writes.
import {saved, savedAnswer} from './saved_answers.js';

/**
 * @typedef {{notices: string[]}} Answer
 * @typedef {Answer & {
 *     type: string, total: string, has_total: boolean, has_base: boolean, idle?: string,
 *     idle_threads?: number, shown: string, has_samples: boolean,
 * }} ProfileAnswer
 * @typedef {[text: string, percent: string, share: number]} Cost
 *
 * @typedef {Answer & {
 *     source: string, source_count: number, base: string, program: string, duration_ns: number,
 *     time_ms: number, is_recording: boolean, types: string[], defaults: Record<string, string>,
 *     sampled_types: string[], choices: string[],
 * }} Summary
 *
 * @typedef {object} View
 * @property {() => Promise<Answer[]>} update shows what the URL now asks for
 * @property {(key: string) => boolean} [press] true if the key was its own
 *
 * @typedef {{contradiction: string, skew: string, moved: number, largest_move: string}} Clash
 */

const CONFLICT = 409;

/** The recording's timestamps contradict its order. */
export class ClockError extends Error {
    /** @param {Clash} clash */
    constructor(clash) {
        super(clash.contradiction);
        this.clash = clash;
    }
}

let round = new AbortController();

/** Those who wait for them get an AbortError, so a late answer never replaces a newer one. */
export function abandonQuestions() {
    round.abort();
    round = new AbortController();
}

/**
 * @template {Answer} T
 * @param {string} route
 * @param {Record<string, string | number>} parameters
 * @returns {Promise<T>}
 */
export async function ask(route, parameters = {}) {
    if (saved)
        return /** @type {T} */ (savedAnswer(route, parameters));
    const query = new URLSearchParams(
        Object.entries(parameters).map(([key, value]) => [key, String(value)]));
    const reply = await fetch(`internal/${route}?${query}`, {signal: round.signal}).catch((error) => {
        throw error instanceof TypeError ? new Error('dwell does not answer. Is it still running?')
            : error;
    });
    if (reply.status === CONFLICT)
        throw new ClockError(await reply.json());
    if (!reply.ok)
        throw new Error(await reply.text());
    return reply.json();
}
