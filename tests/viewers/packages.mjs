// `./dev` installs package.json outside the sources, where a plain import would not look.
import {createRequire} from 'node:module';
import path from 'node:path';
import process from 'node:process';
import {pathToFileURL} from 'node:url';

const require = createRequire(path.resolve(process.env.DWELL_VIEWERS, 'package.json'));

export const locate = (name) => require.resolve(name);
export const load = (name) => import(pathToFileURL(locate(name)));
