/* The profile that a question is about. The last few are kept, as the next question is alike. */
#pragma once

#include "profile/load/load.h"
#include "web/flame_stacks.h"
#include "web/question.h"

enum {
    KEPT_PROFILES = 3
};

struct profile_choice {
    struct parse_options parse;
    bool has_bases;
    size_t source;  /* one more than an index among the choices; 0 for the sum of all */
    size_t against; /* likewise, the one to subtract; 0 for the command line's bases */
};

/* A copy of a profile, as the filters leave it. */
struct chosen_view {
    char *key;
    struct arena text; /* of the settings */
    struct warnings warnings;
    struct profile profile;
    struct view view;
    struct flame_stacks flame; /* made when first needed */
};

/* One thread at a time. */
struct profiles {
    struct load_options load;
    const struct report_settings *settings;
    source_vector choices; /* each recording or profile among the sources, if there are several */
    struct kept_profile {
        uint64_t used_at; /* 0 if there is none */
        struct profile_choice choice;
        struct profile profile;
        struct warnings warnings;
    } kept[KEPT_PROFILES];
    uint64_t uses;
    struct chosen_view last;
};

struct error *profiles_init(struct profiles *profiles, const struct load_options *load,
                            const struct report_settings *settings, struct warnings *warnings);
/* The result is good until the next call. `traits` are those of a report_kind. */
struct error *profiles_choose(struct profiles *profiles, struct question *question, unsigned traits,
                              struct chosen_view **result);
void profiles_deinit(struct profiles *profiles);

typedef struct error *profile_answer(struct profiles *profiles, struct question *question);

profile_answer answer_summary;
profile_answer answer_flame;
profile_answer answer_top;
profile_answer answer_tags;
profile_answer answer_source;
profile_answer answer_assembly;
profile_answer answer_callers;
profile_answer answer_graph;
