// Usage: node browser.mjs CHROMIUM
// Lets Python drive a Playwright page. Each line of input is [METHOD, ARGUMENT...] in JSON, such as
// ["keyboard.press", "i"], and is answered with a line of {result} or {error}.
import process from 'node:process';
import readline from 'node:readline';

import {load} from './packages.mjs';

const {chromium} = (await load('playwright-core')).default;
const browser = await chromium.launch({
    executablePath: process.argv[2],
    args: ['--disable-gpu', '--disable-quic', '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1'],
});
let page;
let problems = [];

// Runs in the page. A canvas keeps no text, so what is drawn is noted beside it.
function noteDrawnText() {
    const {prototype} = globalThis.CanvasRenderingContext2D;
    const {fillText, scale} = prototype;
    prototype.scale = function (...values) {
        this.canvas.drawn = [];
        scale.apply(this, values);
    };
    prototype.fillText = function (text, x, y, width) {
        this.canvas.drawn.push({text, x, y});
        fillText.call(this, text, x, y, width);
    };
}

const own = {
    async fresh(options) {
        await page?.context().close();
        page = await (await browser.newContext({viewport: {width: 1440, height: 900}, ...options})).newPage();
        page.setDefaultTimeout(60000);
        problems = [];
        page.on('pageerror', (error) => problems.push(error.message));
        page.on('dialog', (dialog) => problems.push(dialog.message()) && dialog.dismiss());
        page.on('console', (message) => {
            // The page shows a refusal itself.
            if (message.type() === 'error' && !/status of 40[09]/.test(message.text()))
                problems.push(message.text());
        });
        await page.addInitScript(noteDrawnText);
    },
    problems: () => problems,
    all: (selector, body) => page.evaluate(
        `[...document.querySelectorAll(${JSON.stringify(selector)})].map((each) => ${body})`),
};

async function perform(path, ...values) {
    const names = path.split('.');
    const method = names.pop();
    const owner = path in own ? own : names.reduce((object, name) => object[name], page);
    const result = await owner[method](...values);
    return ['all', 'evaluate', 'problems', 'url'].includes(method) ? result : null;
}

for await (const line of readline.createInterface({input: process.stdin})) {
    const answer = await perform(...JSON.parse(line))
        .then((result = null) => ({result}), (error) => ({error: error.message}));
    process.stdout.write(`${JSON.stringify(answer)}\n`);
}
await browser.close();
