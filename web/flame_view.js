import {card, describeTotal, fill, functionActions, link, make} from './dom.js';
import {noSamples} from './empty_profile.js';
import {FlameChart} from './flame_chart.js';
import {saved} from './saved_answers.js';
import {ask} from './server.js';
import {PROFILE_KEYS, change, get, pick} from './state.js';

/** @param {import('./flame_chart.js').Flame} flame */
function describe(flame) {
    return [
        (flame.has_base || flame.has_losses) &&
            'Red grew and blue shrank; a frame is as wide as all its changes.',
        flame.hidden && `${flame.hidden.toLocaleString('en')} branches are too narrow or deep to ` +
            (saved ? 'be in this file.' : 'draw here. Click a frame to zoom.'),
    ].filter(Boolean).join(' ');
}

/** @param {HTMLElement} root @param {import('./server.js').Summary} summary @returns {import('./server.js').View} */
export function flameView(root, summary) {
    const total = make('h2');
    const frame = make('span', {className: 'clipped', ariaLive: 'polite', id: 'frame'});
    const actions = make('span', 'actions');
    const matched = make('span', {className: 'push', id: 'matched'});
    const footing = make('div', 'footing');
    /** @param {import('./flame_chart.js').Box | undefined} box */
    const showFrame = (box) => {
        const shown = box?.depth ? box : null;
        fill(frame, shown && make('b', '', `${shown.cum} (${shown.percent}) `),
            shown && make('span', 'name', shown.name));
        fill(actions, shown && functionActions(shown.identity),
            get('zoom') && link({zoom: null}, 'Zoom out'));
    };
    const chart = new FlameChart((box) => change({zoom: box.depth ? box.path : null}), showFrame);
    const whole = card([total, frame, actions, matched], make('div', 'body', chart.canvas), footing);
    whole.classList.add('tall');
    return {
        async update() {
            /** @type {import('./flame_chart.js').Flame} */
            const flame = await ask('flame', {
                ...pick([...PROFILE_KEYS, 'invert', 'zoom', 'search']),
                width: root.clientWidth,
            });
            if (!flame.boxes.length || !whole.isConnected)
                fill(root, flame.boxes.length ? whole : noSamples(flame, summary));
            chart.show(flame);
            fill(total, ...describeTotal(flame));
            fill(matched, flame.matched ? `${flame.matched} (${flame.matched_share}) matches` : '');
            fill(footing, describe(flame));
            showFrame(chart.cursor);
            return [flame];
        },
        press(key) {
            if (key === 'i')
                change({invert: get('invert') === '1' ? 0 : 1, zoom: null});
            else if (key === 'Escape')
                change({zoom: null});
            else
                return chart.press(key);
            return true;
        },
    };
}
