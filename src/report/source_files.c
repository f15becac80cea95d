#include "report/source_files.h"

#include <ctype.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/scan.h"
#include "base/subprocess.h"
#include "report/source_path.h"

enum {
    MAX_SOURCE_SIZE = 256 << 20
};

/* `path` has no symbolic links. */
static bool is_under(const char *path, const char *search_path)
{
    AUTO_FREE char *folders = copy_string(search_path);
    for (char *rest = folders, *folder; (folder = strsep(&rest, ":"));) {
        AUTO_FREE char *real = realpath(folder, NULL);
        if (real && starts_with(path, real) && (!real[1] || path[strlen(real)] == '/'))
            return true;
    }
    return false;
}

/* Go's standard library is public. */
static bool is_gos_own(const struct source_finder *finder, const char *path)
{
    AUTO_FREE char *library =
        finder->go_root && *finder->go_root ? format_string("%s/src", finder->go_root) : NULL;
    return library && is_under(path, library);
}

PRINTF_LIKE(3, 4)
static bool try_path(struct source_finder *finder, struct buffer *contents, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    AUTO_FREE char *named = vformat_string(format, arguments);
    va_end(arguments);
    AUTO_FREE char *path = realpath(named, NULL);
    if (!path ||
        (finder->is_confined && !is_under(path, finder->search_path) && !is_gos_own(finder, path)))
        return false;
    /* A profile can name anything, a pipe or a file of /proc that never ends included. */
    struct stat status;
    contents->count = 0;
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode) || status.st_size <= 0)
        return false;
    finder->modified_ns = LESSER(status.st_mtime, INT64_MAX / SECOND) * SECOND;
    return read_file(path, MAX_SOURCE_SIZE, contents);
}

/* With -trimpath, a file of the main module is named after the module, and not its folder. */
static bool try_module(struct source_finder *finder, struct buffer *contents, const char *folder,
                       const char *path)
{
    AUTO_BUFFER struct buffer manifest = {0};
    if (!try_path(finder, &manifest, "%s/go.mod", folder))
        return false;
    for (struct lines lines = lines_of(buffer_text(&manifest)); lines_next(&lines);) {
        if (!text_is(scan_word(&lines.line), "module"))
            continue;
        struct text module = scan_word(&lines.line);
        return strncmp(path, module.start, module.length) == 0 && path[module.length] == '/' &&
               try_path(finder, contents, "%s%s", folder, path + module.length);
    }
    return false;
}

static bool try_folder_and_parents(struct source_finder *finder, struct buffer *contents,
                                   const char *start, const char *path)
{
    AUTO_FREE char *folder = realpath(start, NULL);
    for (char *end = folder ? folder + strlen(folder) : NULL; end; end = strrchr(folder, '/')) {
        *end = '\0';
        if (try_path(finder, contents, "%s/%s", folder, path) ||
            try_module(finder, contents, folder, path))
            return true;
    }
    return false;
}

static void ask_go(struct source_finder *finder)
{
    finder->has_asked_go = true;
    AUTO_BUFFER struct buffer answer = {0};
    /* A go.mod in this folder must not make Go download another toolchain. */
    error_free(subprocess_run(
        (const char *[]){"env", "GOTOOLCHAIN=local", "go", "env", "GOROOT", "GOMODCACHE", NULL},
        TEXT(""), &answer));
    struct lines lines = lines_of(buffer_text(&answer));
    const char *root = getenv("GOROOT");
    lines_next(&lines);
    finder->go_root =
        root && *root ? copy_string(root) : copy_prefix(lines.line.start, lines.line.length);
    lines_next(&lines);
    finder->go_module_cache = copy_prefix(lines.line.start, lines.line.length);
}

static bool try_go_installation(struct source_finder *finder, struct buffer *contents,
                                const char *path)
{
    if (!text_ends_with(text_of(path), ".go") && !text_ends_with(text_of(path), ".s"))
        return false;
    if (!finder->has_asked_go)
        ask_go(finder);
    if (!strchr(path, '@'))
        return *finder->go_root &&
               try_path(finder, contents, "%s/src/%s", finder->go_root,
                        path + (starts_with(path, "$GOROOT/src/") ? strlen("$GOROOT/src/") : 0));
    /* The module cache writes "X" as "!x" in a module's name. */
    AUTO_BUFFER struct buffer cached = {0};
    for (const char *at = path; *at != '@'; at++)
        buffer_printf(&cached, "%s%c", isupper((unsigned char)*at) ? "!" : "",
                      tolower((unsigned char)*at));
    return *finder->go_module_cache &&
           try_path(finder, contents, "%s/%s%s", finder->go_module_cache, buffer_string(&cached),
                    strchr(path, '@'));
}

struct error *source_finder_read(struct source_finder *finder,
                                 const struct report_settings *settings, const char *path,
                                 struct buffer *contents)
{
    AUTO_FREE char *here = realpath(".", NULL);
    const char *search_path = settings->source_path && *settings->source_path
                                  ? settings->source_path
                              : here ? here
                                     : ".";
    finder->search_path = search_path;
    if (finder->is_confined && !finder->has_asked_go && text_ends_with(text_of(path), ".go"))
        ask_go(finder);
    if (*path == '/' && try_path(finder, contents, "%s", path))
        return NULL;
    /* A file that was built elsewhere may be under a folder here that has the same name. */
    AUTO_FREE char *relative =
        *path == '/'
            ? source_path_shown(path, &(struct report_settings){.source_path = search_path})
            : copy_string(path);
    AUTO_FREE char *folders = copy_string(search_path);
    for (char *rest = folders, *folder; *relative != '/' && (folder = strsep(&rest, ":"));)
        if (try_folder_and_parents(finder, contents, folder, relative))
            return NULL;
    if (*path != '/' && try_go_installation(finder, contents, path))
        return NULL;
    if (finder->is_confined)
        return error_new("%s is not under %s, and only files there are shown; see -source_path and "
                         "-trim_path",
                         path, search_path);
    return error_new("could not find file %s on path %s; see -source_path and -trim_path", path,
                     search_path);
}

void source_finder_deinit(struct source_finder *finder)
{
    free(finder->go_root);
    free(finder->go_module_cache);
}
