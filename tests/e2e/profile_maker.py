"""Writes profile.proto, for tests that make their own profiles."""

from recording_format import sized, varints


def message(*fields):
    """Each field is a number and a value: an integer, or bytes."""
    return b"".join(
        varints(number << 3 | 2) + sized(value)
        if isinstance(value, bytes)
        else varints(number << 3, value)
        for number, value in fields
    )


def make_profile(
    *samples, types=("samples/count",), drop_frames="", keep_frames="", comments=(), files=None
):
    """A sample is "root;caller+inlined;leaf", a value or a list of them, and optional labels."""
    strings, functions, locations = {b"": 0}, {}, {}

    def string(text):
        return strings.setdefault(text.encode(errors="surrogateescape"), len(strings))

    def label(key, value):
        return message(
            (1, string(key)), (2, string(value)) if isinstance(value, str) else (3, value)
        )

    fields = [(1, message(*zip((1, 2), map(string, kind.split("/"))))) for kind in types]
    for stack, values, *labels in samples:
        frames = [
            locations.setdefault(frame, len(locations) + 1)
            for frame in reversed(stack.split(";"))
            if frame
        ]
        fields.append(
            (
                2,
                message(
                    (1, varints(*frames)),
                    (2, varints(*([values] if isinstance(values, int) else values))),
                    *((3, label(*item)) for item in (labels[0] if labels else {}).items())
                ),
            )
        )
    for frame, number in locations.items():
        lines = [
            (4, message((1, functions.setdefault(name, len(functions) + 1)), (2, 10 + number)))
            for name in reversed(frame.split("+"))
        ]
        fields.append((4, message((1, number), *lines)))
    for name, number in functions.items():
        file = (files or {}).get(name, "source.c")
        fields.append((5, message((1, number), (2, string(name)), (4, string(file)))))
    fields += [(7, string(drop_frames)), (8, string(keep_frames))]
    fields += [(13, string(comment)) for comment in comments]
    return message(*fields, *((6, text) for text in strings))
