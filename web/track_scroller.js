// Scrolls through thousands of tracks. Only those near the window are drawn, and blank space stands
// in for the rest. The URL names the track at the top, so the place outlasts a zoom or a link.
import {make, styled} from './dom.js';
import {get, refresh, remember} from './state.js';
import {topsOf} from './track_painter.js';

/** A guess at the height of a track that is not drawn, and how tall a browser lets a page be. */
const [USUAL_HEIGHT, TALLEST] = [48, 8e6];
/** What the sticky heading and axis cover. */
const COVERED = 68;
const SETTLING_MS = 60;

export class TrackScroller {
    above = make('div');
    below = make('div');
    /** The position to ask for, after scrolling past what is drawn. @type {number | undefined} */
    position;
    /** The track at the top as this last knew it, and how far that has scrolled out. */
    place = {track: '', offset: 0};
    /** Where this itself scrolled to, which may be short of the track if the page ends first. */
    settledAt = -1;
    timer = 0;

    /** @param {import('./track_chart.js').TrackChart} chart */
    constructor(chart) {
        this.chart = chart;
        chart.canvas.before(this.above);
        chart.canvas.after(this.below);
        onscroll = () => {
            clearTimeout(this.timer);
            this.timer = setTimeout(() => this.follow(), SETTLING_MS);
        };
    }

    get step() {
        return Math.min(USUAL_HEIGHT, TALLEST / (this.chart.timeline?.track_count || 1));
    }

    /** Notes the place, and asks for more if the window has left what is drawn. */
    follow() {
        const {timeline, canvas} = this.chart;
        if (!timeline?.tracks.length || !canvas.isConnected || scrollY === this.settledAt)
            return;
        this.settledAt = -1;
        const {top, bottom, height} = canvas.getBoundingClientRect();
        const [y, after] = [COVERED - top, timeline.first + timeline.tracks.length];
        const tops = topsOf(timeline);
        const index = tops.findLastIndex((each) => each <= y);
        const isOutside = (y < 0 && timeline.first > 0) || y > height;
        this.place = isOutside || index < 0 ? {track: '', offset: 0}
            : {track: String(timeline.tracks[index].id), offset: y - tops[index]};
        remember({track: this.place.track});
        if (isOutside)
            this.position = Math.max(Math.floor(y < 0 ? timeline.first + y / this.step : after + (y - height) / this.step), 0);
        if (isOutside || (bottom < innerHeight && after < timeline.track_count))
            refresh();
    }

    /** After the chart has drawn an answer. @param {import('./track_painter.js').Timeline} timeline */
    settle({first, chosen, tracks, track_count: count}) {
        styled(this.above, {height: `${first * this.step}px`});
        styled(this.below, {height: `${(count - first - tracks.length) * this.step}px`});
        const wasPlaced = this.position !== undefined ? this.position > 0 : get('track') !== '';
        const offset = this.position === undefined && get('track') === this.place.track ? this.place.offset : 0;
        const hadMoved = this.position !== undefined || this.place.track !== '';
        this.position = undefined;
        if (!wasPlaced || !tracks.length || !this.chart.timeline) {
            if (hadMoved)
                scrollTo(0, 0);
            this.place = {track: '', offset: 0};
            return;
        }
        const top = topsOf(this.chart.timeline)[chosen - first];
        scrollBy(0, this.chart.canvas.getBoundingClientRect().top + top + offset - COVERED);
        this.place = {track: get('track') || String(tracks[chosen - first].id), offset};
        this.settledAt = scrollY;
        remember({track: this.place.track});
    }
}
