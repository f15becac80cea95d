# Turns `dwell [COMMAND] --help` into a manual page, so that the two cannot differ.
# Variables: page, such as dwell-record; summary; version.

function escaped(text) {
    gsub(/\\/, "\\e", text)
    gsub(/-/, "\\-", text)
    gsub(/'/, "\\(aq", text)
    while (match(text, /`[^`]*`/))
        text = substr(text, 1, RSTART - 1) "\\fB" substr(text, RSTART + 1, RLENGTH - 2) "\\fP" \
               substr(text, RSTART + RLENGTH)
    return "\\&" text
}

function begin_section(title, verbatim) {
    if (is_verbatim)
        print ".fi"
    print ".SH \"" toupper(title) "\"" (verbatim ? "\n.nf" : "")
    section = title
    is_verbatim = verbatim
}

BEGIN {
    printf ".TH %s 1 \"\" \"dwell %s\" \"User Commands\"\n", toupper(page), version
    print ".SH NAME\n" page " \\- " summary
}

/^Usage: / { follows_gap = 0; begin_section("Synopsis", 1); sub(/^Usage: /, "") }
section == "" { next }
/^[A-Z][a-z ]*:$/ { follows_gap = 0; sub(/:$/, ""); begin_section($0, $0 == "Examples"); next }
/^$/ { follows_gap = 1; next }
is_verbatim && !follows_gap { sub(/^ +/, ""); print escaped($0); next }

/^  / {
    follows_gap = 0
    sub(/^ +/, "")
    match($0, /  +/)
    term = substr($0, 1, RSTART - 1)
    meaning = substr($0, RSTART + RLENGTH)
    print ".TP\n.B " escaped(term) "\n" escaped(meaning)
    next
}

{
    if (follows_gap)
        begin_section(section == "Synopsis" ? "Description" : "Notes", 0)
    follows_gap = 0
    print escaped($0)
}

END {
    begin_section("See also", 0)
    print (page == "dwell" ? "Each command has a page, such as \\fBdwell\\-record\\fP(1)." : "\\fBdwell\\fP(1).")
    print "The manual is in \\fIshare/doc/dwell\\fP, and the API's reference is \\fI<dwell.h>\\fP."
}
