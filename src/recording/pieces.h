/* Reads several files of a recording, or their folder, as one. */
#pragma once

#include "base/file.h"

#define RECORDING_SUFFIX ".dwell"

/*
 * Each path is a file or a folder. Pieces are put in order, whatever order they are given in. An
 * error does not name the path if there is only one.
 */
struct error *pieces_open(struct input *input, const char *const *paths, size_t count,
                          enum change_check check);
/* The id of the recording that the file begins as a piece of, or 0. */
uint64_t piece_recording_id(const char *path);
