#include "symbols/demangle.h"

#include <ctype.h>
#include <libiberty/demangle.h>

#include "base/buffer.h"
#include "symbols/symbol_table.h"

enum {
    MAX_SYMBOL_LENGTH = 16384
};

/* The length of a piece that has brackets which belong to the name, such as "operator<<", or 0. */
static size_t literal_length(const char *name, const char *at)
{
    static const char anonymous[] = "(anonymous namespace)";
    static const char *const operators[] = {"<=>", "<<=", ">>=", "->*", "<<", ">>",
                                            "<=",  ">=",  "->",  "()",  "<",  ">"};
    if (starts_with(at, anonymous))
        return strlen(anonymous);
    bool starts_word = at == name || !(isalnum((unsigned char)at[-1]) || at[-1] == '_');
    if (!starts_word || !starts_with(at, "operator"))
        return 0;
    for (size_t i = 0; i < COUNT_OF(operators); i++)
        if (starts_with(at + strlen("operator"), operators[i]))
            return strlen("operator") + strlen(operators[i]);
    return 0;
}

/* Just past the bracket that closes the one at `at`, or NULL. */
static const char *group_end(const char *name, const char *at)
{
    char open = *at;
    char close = open == '<' ? '>' : ')';
    for (size_t depth = 0; *at; at++) {
        size_t literal = literal_length(name, at);
        if (literal)
            at += literal - 1;
        else if (*at == open)
            depth++;
        else if (*at == close && --depth == 0)
            return at + 1;
    }
    return NULL;
}

/*
 * Removes template arguments, and what is between parentheses. `keep_marks` leaves "()" where a
 * function encloses a local name, and a lambda's parameters, which tell lambdas apart.
 */
static char *shorten(const char *name, bool keep_templates, bool keep_marks)
{
    AUTO_BUFFER struct buffer result = {0};
    for (const char *at = name; *at;) {
        size_t literal = literal_length(name, at);
        bool names_lambda = keep_marks && text_ends_with(buffer_text(&result), "{lambda");
        if (literal || (*at != '<' && *at != '(') || names_lambda) {
            buffer_add(&result, at, GREATER(literal, 1));
            at += GREATER(literal, 1);
            continue;
        }
        const char *end = group_end(name, at);
        if (!end)
            return copy_string(name);
        if (*at == '<' && keep_templates)
            buffer_add_text(&result, text_between(at, end));
        else if (*at == '<' && keep_marks && text_ends_with(buffer_text(&result), " "))
            result.count--;
        else if (*at == '(' && keep_marks)
            buffer_add_string(&result, "()");
        at = end;
    }
    return result.count ? buffer_release(&result) : copy_string(name);
}

static bool looks_like_cpp(const char *name)
{
    bool is_java = strstr(name, ".<");                           /* Class.<init> */
    bool is_go = strstr(name, "]).");                            /* (*T[...]).Method */
    bool is_rust = *name == '<' && strstr(name, ">::");          /* <T as U>::f */
    bool is_julia = *name == '(' && !literal_length(name, name); /* (::T)(n::Int) */
    if (is_java || is_go || is_rust || is_julia)
        return false;
    return strpbrk(name, "<>[]") || strstr(name, "::");
}

static char *demangle_mangled(const char *symbol, enum demangle_style style)
{
    char *rust = rust_demangle(symbol, 0);
    if (rust)
        return rust;
    if (style == DEMANGLE_FULL)
        return cplus_demangle_v3(symbol, DMGL_PARAMS | DMGL_ANSI);
    AUTO_FREE char *name = cplus_demangle_v3(symbol, DMGL_ANSI);
    return name ? shorten(name, style == DEMANGLE_TEMPLATES, true) : NULL;
}

char *demangle(const char *symbol, enum demangle_style style)
{
    size_t length = strnlen(symbol, MAX_SYMBOL_LENGTH);
    if (style == DEMANGLE_NONE || length == MAX_SYMBOL_LENGTH)
        return NULL;
    /* Mach-O symbols have one more underscore. */
    const char *mangled = symbol + (starts_with(symbol, "__Z") || starts_with(symbol, "__R"));
    if (starts_with(mangled, "_Z") || starts_with(mangled, "_R")) {
        const char *stub = strstr(mangled, "@plt");
        AUTO_FREE char *bare = copy_prefix(mangled, stub ? (size_t)(stub - mangled) : length);
        AUTO_FREE char *name = demangle_mangled(bare, style);
        return name ? format_string("%s%s", name, stub ? stub : "") : NULL;
    }
    if (style == DEMANGLE_FULL || !looks_like_cpp(symbol))
        return NULL;
    return shorten(symbol, style == DEMANGLE_TEMPLATES, false);
}

char *shown_name_of(const char *symbol)
{
    AUTO_FREE char *plain = copy_prefix(symbol, length_without_clone_suffix(symbol));
    AUTO_FREE char *readable = demangle(plain, DEMANGLE_SHORT);
    const char *part = strstr(symbol, ".part.");
    int part_length =
        part ? (int)(strlen(".part.") + strspn(part + strlen(".part."), "0123456789")) : 0;
    return format_string("%s%.*s", readable ? readable : plain, part_length, part ? part : "");
}
