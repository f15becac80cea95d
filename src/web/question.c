#include "web/question.h"

#include "base/quantity.h"

const char *question_text(const struct question *question, const char *name, const char *otherwise)
{
    if (question->exchange)
        return http_parameter(question->exchange, name) ?: otherwise;
    for (const char *const *pair = question->parameters; *pair; pair += 2)
        if (strcmp(pair[0], name) == 0)
            return pair[1];
    return otherwise;
}

int64_t question_number(struct question *question, const char *name, int64_t least, int64_t most,
                        int64_t otherwise)
{
    const char *text = question_text(question, name, "");
    int64_t value = otherwise;
    if (*text && !question->error)
        question->error = error_wrap(parse_integer(text, least, most, &value), "%s", name);
    return question->error ? otherwise : value;
}

bool question_flag(struct question *question, const char *name, bool otherwise)
{
    return question_number(question, name, 0, 1, otherwise);
}

int question_choice(struct question *question, const char *name, const char *const *names)
{
    const char *text = question_text(question, name, "");
    for (int i = 0; names[i]; i++)
        if (strcmp(text, names[i]) == 0)
            return i;
    if (*text && !question->error)
        question->error = error_new("%s cannot be \"%s\"", name, text);
    return 0;
}

void question_link_request(const struct question *question, uint64_t id)
{
    if (question->linked_requests && id)
        vector_push(question->linked_requests, id);
}

void question_add_notices(struct question *question, const struct warnings *warnings)
{
    vector_each (line, &warnings->lines)
        warnings_add(&question->notices, "%s", *line);
}

void json_add_figure(struct json_writer *out, const char *key, const char *figure)
{
    json_add_string(out, key, figure + strspn(figure, " "));
}

void json_add_cost(struct json_writer *out, const char *key, const struct view *view, int64_t value)
{
    json_open(out, key, '[');
    json_add_figure(out, NULL, view_figure(view, value).text);
    json_add_figure(out, NULL, view_percent(view, value).text);
    json_add_real(out, NULL, view->total ? (double)value / (double)view->total : 0);
    json_close(out);
}
