#include "capture/jit/jit_names.h"

#include "base/scan.h"

/* Takes ":NUMBER" off the end. */
static bool take_number(struct text *text, int64_t *number)
{
    struct text before, after;
    if (!text_split_last(*text, ':', &before, &after) || !scan_integer(&after, number) ||
        !scan_end(&after) || *number < 0 || *number > UINT32_MAX)
        return false;
    *text = before;
    return true;
}

/* A name may have spaces, as "get size" does, and so may a path. */
static const char *find_script(struct text text)
{
    static const char *const starts[] = {" /", " file://", " node:"};
    const char *first = NULL;
    for (size_t i = 0; i < COUNT_OF(starts); i++) {
        const char *found = memmem(text.start, text.length, starts[i], strlen(starts[i]));
        first = found && (!first || found < first) ? found : first;
    }
    return first ?: memrchr(text.start, ' ', text.length);
}

static struct jit_source clean_javascript(struct text rest, struct buffer *name)
{
    /* Interpreted, baseline, Maglev and TurboFan; and code for one context alone. */
    if (rest.length && *rest.start && strchr("~^+*", *rest.start))
        rest = text_between(rest.start + 1 + (rest.length > 1 && rest.start[1] == '\''),
                            text_end(rest));
    struct jit_source source = {.file = TEXT("")};
    int64_t column, line;
    struct text whole = rest, folder, base;
    const char *space =
        take_number(&rest, &column) && take_number(&rest, &line) ? find_script(rest) : NULL;
    if (!space) {
        buffer_add_text(name, whole);
        return source;
    }
    source.file = text_between(space + 1, text_end(rest));
    source.line = (uint32_t)line;
    scan_literal(&source.file, "file://");
    if (space > rest.start)
        buffer_add_text(name, text_between(rest.start, space));
    else if (text_split_last(source.file, '/', &folder, &base))
        buffer_printf(name, "(anonymous %.*s:%u)", TEXT_ARGS(base), source.line);
    else
        buffer_printf(name, "(anonymous %.*s:%u)", TEXT_ARGS(source.file), source.line);
    return source;
}

/* The type of its result, its class and name, and the types of its parameters. */
static bool clean_java(struct text raw, struct buffer *name)
{
    struct text head, parameters, result, method;
    if (!text_ends_with(raw, ")") || !text_split(raw, "(", &head, &parameters) ||
        !text_split(head, " ", &result, &method) || !text_contains(method, ".") ||
        text_contains(method, " ") || text_contains(head, ":"))
        return false;
    /* A hidden class, such as a lambda's, has its address in its name. */
    struct text class, address, rest;
    if ((text_split(method, "/0x", &class, &rest) || text_split(method, ".0x", &class, &rest)) &&
        text_split(rest, ".", &address, &rest))
        buffer_printf(name, "%.*s.%.*s", TEXT_ARGS(class), TEXT_ARGS(rest));
    else
        buffer_add_text(name, method);
    return true;
}

struct jit_source jit_name_clean(struct text raw, struct buffer *name)
{
    static const char *const v8_kinds[] = {
        "JS:", "LazyCompile:", "Function:", "Eval:", "Script:", "InterpretedFunction:"};
    struct jit_source source = {.file = TEXT("")};
    struct text rest = raw, function;
    for (size_t i = 0; i < COUNT_OF(v8_kinds); i++)
        if (scan_literal(&rest, v8_kinds[i]))
            return clean_javascript(rest, name);
    if (scan_literal(&rest, "py::") && text_split(rest, ":", &function, &source.file))
        buffer_add_text(name, function);
    else if (!clean_java(raw, name))
        buffer_add_text(name, raw);
    return source;
}
