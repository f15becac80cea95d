import {load} from './packages.mjs';

const {configs} = (await load('@eslint/js')).default;
const {browser, node} = (await load('globals')).default;

export default [
    configs.recommended,
    {rules: {eqeqeq: 'error', 'no-shadow': 'error', 'no-var': 'error', 'prefer-const': 'error'}},
    {files: ['tests/programs/**/*.js'], languageOptions: {globals: node}},
    {
        files: ['web/*.js'],
        languageOptions: {globals: browser},
        // A profile's names must never become markup.
        rules: {
            'no-restricted-properties': ['error',
                ...['innerHTML', 'outerHTML', 'insertAdjacentHTML'].map((property) => ({property}))],
        },
    },
];
