"""Parses, walks and prints some of the standard library, with deep stacks and short calls."""

import ast
import difflib
import inspect
import json
import sys
import tokenize

for module in (ast, difflib, tokenize, inspect) * int(sys.argv[1]):
    source = inspect.getsource(module)
    printed = ast.unparse(ast.parse(source))
    tokens = list(tokenize.generate_tokens(iter(printed.splitlines(True)).__next__))
    json.dumps(tokens, indent=1)
    difflib.SequenceMatcher(None, source.split(), printed.split()).ratio()
