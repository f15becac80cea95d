#include "profile/names.h"

#include "base/escape.h"

void profile_demangle(struct profile *profile, enum demangle_style style, bool force)
{
    vector_each (function, &profile->functions) {
        if (!function->system_name ||
            (function->name && function->name != function->system_name && !force))
            continue;
        AUTO_FREE char *name = demangle(profile_string(profile, function->system_name), style);
        function->name = name ? profile_intern(profile, name) : function->system_name;
    }
}

void profile_escape_strings(struct profile *profile, bool controls_too)
{
    AUTO_BUFFER struct buffer escaped = {0};
    for (string_id id = 1; id < string_table_size(&profile->strings); id++) {
        struct text text = profile_text(profile, id);
        escaped.count = 0;
        (controls_too ? escape_printable : escape_invalid)(&escaped, text);
        if (escaped.count != text.length)
            string_table_replace(&profile->strings, id, buffer_text(&escaped));
    }
}

struct text function_bare_name(struct text name)
{
    /* PowerPC's symbols start with a dot. */
    const char *start = name.start + text_starts_with(name, ".");
    for (const char *at = start; at < text_end(name); at++) {
        struct text before = text_between(start, at);
        /* Not the receiver in Go's "pkg.(*T).Method", nor a part of a C++ name. */
        if (*at == '(' && before.length && !text_ends_with(before, ".") &&
            !text_ends_with(before, "operator") &&
            !text_starts_with(text_between(at, text_end(name)), "(anonymous namespace)"))
            return before;
    }
    return text_between(start, text_end(name));
}
