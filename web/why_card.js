// The causes that make slow requests slow, as `dwell why` gives them.
import {card, fill, link, make, meter, row, table} from './dom.js';
import {FlameChart} from './flame_chart.js';
import {exactly, formatCount, formatDuration} from './format.js';
import {saved} from './saved_answers.js';
import {ask} from './server.js';

/**
 * @typedef {{text: string, extra_ns: number, share: number, example: number}} Cause
 * @typedef {{name: string, headline: string, slowest: number, causes: Cause[],
 *            remainder: string, remainder_ns: number}} Finding
 * @typedef {import('./server.js').Answer & {
 *     findings: Finding[], slow_names: number, flame?: import('./flame_chart.js').Flame,
 * }} Why
 */

/** Each cause links to the request that shows most of it. @param {Finding} finding */
function findingTable(finding) {
    const rows = finding.causes.map((cause) => row(
        make('td', 'wide', link({id: cause.example}, cause.text)), formatDuration(cause.extra_ns),
        `${Math.round(cause.share * 100)}%`, meter(cause.share)));
    if (finding.remainder) {
        rows.push(row(make('td', 'wide faint', finding.remainder),
            formatDuration(Math.abs(finding.remainder_ns)), '', ''));
    }
    const heading = make('th', '',
        link({...!saved && {name: exactly(finding.name)}, id: finding.slowest}, finding.name || '(unnamed)'),
        `: ${finding.headline}`);
    return table([heading, 'Extra', 'Share', ''], rows, 0);
}

export class WhyCard {
    element = make('div', 'why');
    chart = new FlameChart(() => {});
    flame = make('details', {ontoggle: () => this.chart.paint()});
    /** What the answer is to. It is kept, as the server reads the recording for each. */
    question = '';

    /** @param {Record<string, string>} filters */
    async show(filters) {
        if (this.question === JSON.stringify(filters))
            return;
        /** @type {Why} */
        const {findings, slow_names: count, flame} = await ask('why', filters);
        this.question = JSON.stringify(filters);
        fill(this.flame, make('summary', '', `Flame graph of ${findings[0]?.name}: slow against typical. ` +
            'Red is time that typical requests do not take.'), make('div', 'body', this.chart.canvas));
        fill(this.element, findings.length > 0 && card([make('h3', '', 'Why they were slow')],
            ...findings.map(findingTable), Boolean(flame?.boxes.length) && this.flame,
            make('div', 'footing', count > findings.length &&
                `${formatCount(count - findings.length, 'more name')} with smaller differences; choose one below.`)));
        if (flame)
            this.chart.show(flame);
    }
}
