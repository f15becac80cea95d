/* Debug files from the servers of DEBUGINFOD_URLS. Without that variable, these find nothing. */
#pragma once

#include "base/error.h"

/* Where an earlier download would be, to free; or NULL. Loads no library and asks no server. */
char *debuginfod_cached_path(const char *build_id);
/* Waits for the download. `path` is to free, and NULL if no server has the file. */
struct error *debuginfod_download(const char *build_id, char **path);
