/* A flame graph as one SVG file, with no script: a box's tooltip has its full name and cost. */
#include <math.h>
#include <stdio.h>

#include "base/escape.h"
#include "base/scan.h"
#include "report/flame_layout.h"
#include "report/writers.h"

enum {
    WIDTH = 1400,
    MARGIN = 10,
    ROW_HEIGHT = 17,
    LINE_HEIGHT = 15,
    TEXT_INSET = 3
};

#define CHARACTER_WIDTH 7.3
#define NARROWEST_BOX 0.2

struct flame {
    struct flame_layout layout;
    struct buffer boxes;
    uint32_t depth;
    size_t hidden;
};

/* A difference is red where it grew and blue where it shrank. Otherwise the name picks the hue. */
static struct figure fill_of(const struct flame *flame, uint32_t node, const char *title)
{
    struct figure fill = {"#cfcfcf"};
    uint64_t hash = hash_bytes(title, strlen(title));
    double net = flame_net_change(&flame->layout, node);
    int pale = 240 - (int)(120 * fabs(net));
    if (flame->layout.is_difference)
        snprintf(fill.text, sizeof fill.text, "rgb(%d,%d,%d)", net < 0 ? pale : 240, pale,
                 net < 0 ? 240 : pale);
    else if (node && *title != '[')
        snprintf(fill.text, sizeof fill.text, "rgb(%d,%d,%d)", 235 + (int)(hash % 20),
                 125 + (int)((hash >> 8) % 95), 60 + (int)((hash >> 16) % 45));
    return fill;
}

/* Rows count upwards from 0, and the whole is moved into view afterwards. */
static void draw_box(struct flame *flame, uint32_t node, uint32_t depth, double x, double width)
{
    struct buffer *out = &flame->boxes;
    const struct tree_node *tree_node = &flame->layout.tree.nodes.items[node];
    const char *title = flame_title(&flame->layout, node);
    int64_t value = weight_value(tree_node->cum);
    struct figure percent = view_percent(flame->layout.view, value);
    AUTO_FREE char *tooltip =
        format_string("%s (%s, %s)", title, view_figure(flame->layout.view, value).text,
                      percent.text + strspn(percent.text, " "));
    int y = -(int)(depth + 1) * ROW_HEIGHT;
    buffer_add_string(out, "<g><title>");
    escape_xml(out, text_of(tooltip));
    buffer_printf(
        out, "</title><rect x=\"%.2f\" y=\"%d\" width=\"%.2f\" height=\"%d\" fill=\"%s\"/>", x, y,
        width > 2 ? width - 0.5 : width, ROW_HEIGHT - 1, fill_of(flame, node, title).text);
    size_t room = (size_t)fmax((width - 2 * TEXT_INSET) / CHARACTER_WIDTH, 0);
    if (room >= 3) {
        bool fits = text_width(text_of(title)) <= room;
        buffer_printf(out, "<text x=\"%.2f\" y=\"%d\">", x + TEXT_INSET, y + ROW_HEIGHT - 5);
        escape_xml(out, text_head(text_of(title), room - !fits));
        buffer_add_string(out, fits ? "</text>" : "…</text>");
    }
    buffer_add_string(out, "</g>\n");
    flame->depth = GREATER(flame->depth, depth + 1);
}

static void draw_boxes(struct flame *flame)
{
    double whole = WIDTH - 2 * MARGIN;
    AUTO_VECTOR flame_box_vector boxes = {0};
    flame->hidden = flame_layout_boxes(&flame->layout, NARROWEST_BOX / whole, &boxes);
    vector_each (box, &boxes)
        draw_box(flame, box->node, box->depth, MARGIN + box->start * whole, box->width * whole);
}

static void describe(const struct flame *flame, struct buffer *heading)
{
    view_describe_profile(flame->layout.view, heading);
    view_describe_filters(flame->layout.view, heading);
    if (flame->hidden)
        buffer_printf(heading, "%zu branches are too narrow to draw; -focus widens them\n",
                      flame->hidden);
    if (!flame->layout.sizes[0])
        buffer_add_string(heading, "There are no samples\n");
}

struct error *write_flame(struct view *view, struct buffer *out)
{
    struct flame flame = {0};
    flame_layout_init(&flame.layout, view);
    draw_boxes(&flame);

    AUTO_BUFFER struct buffer heading = {0};
    AUTO_BUFFER struct buffer texts = {0};
    describe(&flame, &heading);
    unsigned top = MARGIN;
    for (struct lines lines = lines_of(buffer_text(&heading)); lines_next(&lines);) {
        buffer_printf(&texts, "<text x=\"%d\" y=\"%u\" fill=\"#555\">", MARGIN, top += LINE_HEIGHT);
        escape_xml(&texts, lines.line);
        buffer_add_string(&texts, "</text>\n");
    }
    unsigned base = top + MARGIN + flame.depth * ROW_HEIGHT;
    buffer_printf(out,
                  "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
                  "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 %d %u\" width=\"100%%\" "
                  "font-family=\"DejaVu Sans Mono, Menlo, monospace\" font-size=\"12\">\n"
                  "<style>g g:hover rect { stroke: #000 }</style>\n"
                  "<rect width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n%s"
                  "<g transform=\"translate(0 %u)\">\n",
                  WIDTH, base + MARGIN, buffer_string(&texts), base);
    buffer_add_text(out, buffer_text(&flame.boxes));
    buffer_add_string(out, "</g>\n</svg>\n");
    buffer_deinit(&flame.boxes);
    flame_layout_deinit(&flame.layout);
    return NULL;
}
