// JavaScript with known shares of its time. Its argument is the milliseconds to run for.
const { deflateSync } = require("node:zlib");

const data = Buffer.from(Array.from({ length: 20000 }, (_, i) => (i * i) % 251));
let sink = 0;

function heavy() {
  let sum = sink;
  for (let i = 0; i < 300000; i++) sum = (sum * 31 + i) % 1000003; // the line of heavy
  return sum;
}

function light() {
  let sum = sink;
  for (let i = 0; i < 100000; i++) sum = (sum * 31 + i) % 1000003;
  return sum;
}

function squeeze() {
  return deflateSync(data).length;
}

function work(milliseconds) {
  for (const end = Date.now() + milliseconds; Date.now() < end; ) sink = heavy() + light() + squeeze();
}

work(Number(process.argv[2]));
