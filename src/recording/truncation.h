/* Why a stack could not be finished. Recordings hold these numbers, so none may change. */
#pragma once

enum truncation {
    STACK_IS_WHOLE, /* as the cause of a truncation: it was not recorded */
    TRUNCATED_NO_REGISTERS,
    TRUNCATED_PAST_COPY,
    TRUNCATED_UNTOUCHED_PAGE,
    TRUNCATED_NO_FILE,
    TRUNCATED_UNREADABLE_FILE,
    TRUNCATED_NO_RULE,
    TRUNCATED_NO_CALL,
    TRUNCATED_LOST_REGISTER,
    TRUNCATED_OTHER_STACK,
    TRUNCATED_SWITCHING,
    TRUNCATED_UNREADABLE_PROCESS,
    TRUNCATED_MODULES_UNKNOWN,
    TRUNCATED_TOO_DEEP,
    TRUNCATED_GO_GROWING,
    TRUNCATED_GO_PROFILE,
    TRUNCATED_BY_TOOL,
    TRUNCATIONS,
};

struct truncation_text {
    const char *tag;    /* the value of a sample's tag `truncated` */
    const char *reason; /* completes "truncated, as ..." */
    const char *remedy; /* or NULL */
};

/* Its first row is empty. */
extern const struct truncation_text truncation_texts[TRUNCATIONS];
