// Usage: node chrome.mjs FILE
// Prints, as JSON, what the trace engine of Chrome's DevTools makes of a Trace Event file.
import fs from 'node:fs';
import process from 'node:process';
import {TextDecoder} from 'node:util';

import {load} from './packages.mjs';

// This brings the one browser class that the engine needs.
const {analyzeEvents} = await load('@paulirish/trace_engine/analyze-trace.mjs');
const {Helpers, Types} = await load('@paulirish/trace_engine');

function describe({pid, tid, cat, name, ts, dur, args}) {
    const nanoseconds = (microseconds) => Math.round(microseconds * 1000);
    const times = {start_ns: nanoseconds(ts), duration_ns: nanoseconds(dur ?? 0)};
    return {pid, tid, category: cat, name, ...times, args};
}

function ancestors(node) {
    return node.parent ? [...ancestors(node.parent), node.parent.entry.name] : [];
}

const text = new TextDecoder('utf-8', {fatal: true}).decode(fs.readFileSync(process.argv[2]));
const {traceEvents} = JSON.parse(text);
const {Renderer, Flows} = (await analyzeEvents(traceEvents)).parsedTrace.data;

const understood = {threads: [], slices: [], instants: [], misnested: []};
for (const [pid, {threads}] of Renderer.processes) {
    for (const [tid, {name, entries}] of threads) {
        understood.threads.push({pid, tid, name});
        for (const entry of entries) {
            const node = Renderer.entryToNode.get(entry);
            if (!node) {
                understood.misnested.push(describe(entry));
                continue;
            }
            const list = Types.Events.isInstant(entry) ? understood.instants : understood.slices;
            list.push({...describe(entry), inside: ancestors(node)});
        }
    }
}

// The engine pairs only the categories that Chrome writes, so its matcher is called directly.
const halves = traceEvents.filter((event) => Types.Events.isPhaseAsync(event.ph));
const pairs = Helpers.Trace.createMatchedSortedSyntheticEvents(halves);
const paired = new Set(pairs.flatMap(({args}) => Object.values(args.data).flat()));
understood.async_slices = pairs.map((pair) => describe({...pair.rawSourceEvent, dur: pair.dur}));
understood.unpaired = halves.filter((half) => !paired.has(half)).map(describe);
understood.flows = Flows.flows.map((flow) => flow.map(describe));

process.stdout.write(JSON.stringify(understood));
