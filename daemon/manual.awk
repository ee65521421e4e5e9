# Usage: inferd --help | awk -v sysconfdir=DIR -v version=TEXT -f manual.awk - TEMPLATE
# Fills in a manual page. @FLAGS@ becomes every flag, and @SETTINGS@ those that fit a config file.

function escape(text) {
    gsub(/\\/, "\\e", text)
    gsub(/-/, "\\-", text)
    return text
}

function add_flag(name, value, help,    initial) {
    if (match(help, / \[[^]]*\]$/)) {
        initial = "\nDefault: " escape(substr(help, RSTART + 2, RLENGTH - 3)) "."
        help = substr(help, 1, RSTART - 1)
    }
    # A help text may begin with a value, whose case matters, so none is capitalised.
    help = "\\&" escape(help) "." initial "\n"
    flags = flags ".TP\n\\fB\\-\\-" escape(name) "\\fP" (value ? " \\fI" escape(value) "\\fP" : "") "\n" help
    if (serves && name != "config" && name != "check")
        settings = settings ".TP\n\\fB" escape(name) " =\\fP " \
            (value ? "\\fI" escape(value) "\\fP" : "\\fBtrue\\fP|\\fBfalse\\fP") "\n" help
}

FILENAME == "-" && /^[A-Z].*:$/ {
    heading = ".SS " substr($0, 1, length($0) - 1) "\n"
    flags = flags heading
    serves = $0 != "Instead of serving:"
    if (serves)
        settings = settings heading
}

# A value's name is one space from its flag; the help of a bare flag is further off.
FILENAME == "-" && /^  --/ {
    has_value = $0 ~ /^  --[^ ]+ [^ ]/
    help = $0
    sub(has_value ? "^  --[^ ]+ [^ ]+ +" : "^  --[^ ]+ +", "", help)
    add_flag(substr($1, 3), has_value ? tolower($2) : "", help)
}

FILENAME != "-" {
    if (!flags)
        exit 1
    gsub(/@sysconfdir@/, sysconfdir)
    gsub(/@VERSION@/, version)
    printf "%s", $0 == "@FLAGS@" ? flags : $0 == "@SETTINGS@" ? settings : $0 "\n"
}
