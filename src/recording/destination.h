/*
 * The file that a recorder writes, and what becomes of the one that was there.
 *
 * A recording begins under a hidden name beside FILE, and takes FILE's name once the program runs.
 * The recorder holds an flock on it throughout, which the kernel releases if the recorder dies.
 * The hidden name depends on FILE's alone, so a second recorder finds that lock under one name or
 * the other.
 *
 *                     FILE       FILE.old    elsewhere
 *     before          earlier    oldest
 *     published       new        earlier     oldest, hidden
 *     on success      new        earlier
 *     on failure      earlier    oldest      new, as FILE.partial
 *
 * Only the oldest recording is ever deleted, and only on success. Where FILE.old or FILE.partial is
 * not ours to replace, the name gets a number.
 */
#pragma once

#include "base/file.h"

struct recording_destination {
    struct staged_file file;
    char *name;         /* as the user gave it */
    char *earlier_path; /* these two are where those files are now, or NULL */
    char *oldest_path;
};

/* Refuses a path that holds anything but a finished recording or an empty file. Changes nothing. */
struct error *recording_destination_init(struct recording_destination *destination,
                                         const char *path);
struct error *recording_destination_publish(struct recording_destination *destination);
/* Frees the name for other recorders. Returns the failure, with a word on where the files are. */
struct error *recording_destination_finish(struct recording_destination *destination,
                                           struct error *failure);
void recording_destination_deinit(struct recording_destination *destination);

enum file_use {
    FILE_IS_ABSENT,
    FILE_IS_EMPTY,
    FILE_IS_RECORDING,
    FILE_IS_BEING_RECORDED,
    FILE_IS_UNREADABLE, /* errno says why */
    FILE_IS_OTHER       /* a symbolic link, too */
};

enum file_use file_use_of(const char *path);
/* Marks an open file or folder as a recorder's, until it is closed. False if it is another's. */
bool recorder_lock(int descriptor);
/* For the output of a report or an export, which may replace no recording and no file it reads. */
struct error *check_report_path(const char *path);
