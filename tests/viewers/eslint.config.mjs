import {load} from './packages.mjs';

const {configs} = (await load('@eslint/js')).default;

export default [
    configs.recommended,
    {rules: {eqeqeq: 'error', 'no-shadow': 'error', 'no-var': 'error', 'prefer-const': 'error'}},
];
