// Usage: node speedscope.mjs FILE
// Prints, as JSON, what speedscope's schema and its importer make of a file.
import fs from 'node:fs';
import path from 'node:path';
import process from 'node:process';
import {TextDecoder, TextEncoder} from 'node:util';
import vm from 'node:vm';

import {load, locate} from './packages.mjs';

const release = path.join(path.dirname(locate('speedscope/package.json')), 'dist/release');
const released = (name) => fs.readFileSync(path.join(release, name), 'utf8');

// The package has its importer only inside the page's script. That script runs here up to where
// it would draw the page, with a stand-in for the browser that accepts anything.
function findImporter() {
    const script = released(released('index.html').match(/<script src="(.+?)"/)[1]);
    const [, importer] = script.match(
        /function ([\w$]+)\([\w$,]+\)\{return\(await [\w$]+\)\.importProfileGroupFromText\(/,
    );
    const beforeDrawing = script.slice(0, script.lastIndexOf('console.log(`speedscope v'));
    const anything = new Proxy(function () {}, {
        get: (_, key) => (key === Symbol.toPrimitive ? () => '' : anything),
        apply: () => anything,
    });
    const browser = {window: anything, self: anything, document: anything, console: anything};
    return vm.runInNewContext(`${beforeDrawing}return ${importer}})()`, {
        ...browser,
        TextDecoder,
        TextEncoder,
    });
}

async function schemaErrors(file) {
    const Ajv = (await load('ajv')).default;
    const schema = JSON.parse(released('file-format-schema.json'));
    const validate = new Ajv({allowUnionTypes: true}).compile(schema);
    return validate(file) ? [] : validate.errors;
}

function describe(profile, {type, startValue}) {
    const calls = [];
    const open = [];
    profile.forEachCall(
        ({frame}, at) => {
            const inside = open.map((call) => call.name);
            open.push({name: frame.name, start: startValue + at, inside});
            calls.push(open.at(-1));
        },
        (_, at) => (open.pop().end = startValue + at),
    );
    const frames = [];
    profile.forEachFrame((frame) =>
        frames.push({name: frame.name, self: frame.getSelfWeight(), total: frame.getTotalWeight()}),
    );
    return {name: profile.getName(), type, unit: profile.getWeightUnit(), calls, frames};
}

const text = new TextDecoder('utf-8', {fatal: true}).decode(fs.readFileSync(process.argv[2]));
const file = JSON.parse(text);
// A name that says nothing, so that the format has to be recognised by its content.
const {profiles} = await findImporter()('export', text);

process.stdout.write(
    JSON.stringify({
        schema_errors: await schemaErrors(file),
        profiles: profiles.map((profile, index) => describe(profile, file.profiles[index])),
    }),
);
