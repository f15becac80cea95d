#include "report/source_path.h"

#include "base/buffer.h"

static const char *trim(const char *path, const struct report_settings *settings)
{
    bool has_prefixes = settings->trim_path && *settings->trim_path;
    /* With sources in /home/me/app, "/build/app/x.c" is taken to be "x.c" there. */
    AUTO_FREE char *folders =
        copy_string(settings->source_path && !has_prefixes ? settings->source_path : "");
    char *rest = NULL;
    for (char *folder = strtok_r(folders, ":", &rest); folder;
         folder = strtok_r(NULL, ":", &rest)) {
        for (char *end = folder + strlen(folder); end > folder + 1 && end[-1] == '/';)
            *--end = '\0';
        AUTO_FREE char *component = format_string("/%s/", path_base(folder));
        const char *found = strstr(path, component);
        if (found)
            return found + strlen(component);
    }
    /* Bazel builds in /proc/self/cwd. */
    AUTO_FREE char *prefixes =
        format_string("%s:/proc/self/cwd", has_prefixes ? settings->trim_path : "");
    for (char *prefix = strtok_r(prefixes, ":", &rest); prefix;
         prefix = strtok_r(NULL, ":", &rest)) {
        size_t length = strlen(prefix) - text_ends_with(text_of(prefix), "/");
        if (strncmp(path, prefix, length) == 0 && path[length] == '/')
            return path + length + 1;
    }
    return path;
}

char *source_path_shown(const char *path, const struct report_settings *settings)
{
    path = trim(path, settings);
    struct buffer clean = {0};
    bool is_absolute = *path == '/';
    size_t fixed = 0; /* the leading "../" parts, which nothing can cancel */
    for (size_t length; *path; path += length + (path[length] == '/')) {
        length = strcspn(path, "/");
        struct text part = {path, length};
        if (!length || text_is(part, "."))
            continue;
        if (text_is(part, "..") && (clean.count > fixed || is_absolute)) {
            while (clean.count > fixed && clean.items[--clean.count] != '/')
                continue;
            continue;
        }
        if (clean.count || is_absolute)
            buffer_add_char(&clean, '/');
        buffer_add_text(&clean, part);
        fixed = text_is(part, "..") ? clean.count : fixed;
    }
    if (!clean.count)
        buffer_add_char(&clean, is_absolute ? '/' : '.');
    return buffer_release(&clean);
}
