# Usage: inferd --help | awk -f describe_flags.awk - TEMPLATE
#
# In a manual page, a line @FLAGS@ becomes every flag, and @SETTINGS@ those that fit a config file.
# In a config file, @COMMENTED@ becomes those too.

function escape(text) {
    gsub(/\\/, "\\e", text)
    gsub(/-/, "\\-", text)
    return text
}

function add_flag(name, value, help,    initial, text, is_literal) {
    if (match(help, / \[[^]]*\]$/)) {
        initial = substr(help, RSTART + 2, RLENGTH - 3)
        help = substr(help, 1, RSTART - 1)
    }
    # A help text may begin with a value, whose case matters, so none is capitalised.
    text = "\\&" escape(help) ".\n" (initial == "" ? "" : "Default: " escape(initial) ".\n")
    flags = flags ".TP\n\\fB\\-\\-" escape(name) "\\fP" \
        (value ? " \\fI" escape(tolower(value)) "\\fP" : "") "\n" text
    if (!section_serves || name == "config" || name == "check")
        return

    if (!value && initial == "")
        initial = "false"
    is_literal = initial ~ (value ~ /^(N|SIZE|TIME)$/ ? "^[0-9][A-Za-z0-9]*$" : "^[a-z0-9.]+$")
    settings = settings (heading ? ".SS " heading "\n" : "") ".TP\n\\fB" escape(name) " =\\fP " \
        (value ? "\\fI" escape(tolower(value)) "\\fP" : "\\fBtrue\\fP|\\fBfalse\\fP") "\n" text
    commented = commented (heading ? "\n### " heading "\n" : "") "\n# " help \
        (is_literal || initial == "" ? "" : " (default: " initial ")") \
        "\n#" name " = " (is_literal ? initial : value) "\n"
    heading = ""
}

FILENAME == "-" && /^[A-Z].*:$/ {
    heading = substr($0, 1, length($0) - 1)
    section_serves = heading != "Instead of serving"
    flags = flags ".SS " heading "\n"
}

# A value's name is one space from its flag; the help of a bare flag is further off.
FILENAME == "-" && /^  --/ {
    has_value = $0 ~ /^  --[^ ]+ [A-Z]/
    rest = $0
    sub(has_value ? "^  --[^ ]+ [^ ]+ +" : "^  --[^ ]+ +", "", rest)
    add_flag(substr($1, 3), has_value ? $2 : "", rest)
}

FILENAME != "-" {
    printf "%s", $0 == "@FLAGS@" ? flags : $0 == "@SETTINGS@" ? settings : \
        $0 == "@COMMENTED@" ? commented : $0 "\n"
}
