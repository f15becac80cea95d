/* Finds and reads the source files that a profile names. */
#pragma once

#include "base/buffer.h"
#include "report/settings.h"

/* Zeroed, it is ready. */
struct source_finder {
    bool is_confined; /* it reads nothing that is not under the source path, or Go's own */
    const char *search_path;
    int64_t modified_ns; /* of the file that was read last */
    bool has_asked_go;
    char *go_root;
    char *go_module_cache;
};

/* `path` is as reports show it. */
struct error *source_finder_read(struct source_finder *finder,
                                 const struct report_settings *settings, const char *path,
                                 struct buffer *contents);
void source_finder_deinit(struct source_finder *finder);
