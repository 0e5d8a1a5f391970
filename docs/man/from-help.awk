# Writes a manual page from what the programs print for --help and --list-options, so that it cannot fall behind them.
# usage: awk -v name=NAME -v section=N -v version=V -v summary=TEXT -f from-help.awk

function roff(text) {
    sub(/^ +/, "", text)
    gsub(/\\/, "\\e", text)
    gsub(/-/, "\\-", text)
    return "\\&" text
}

function item(tag, text) {
    print ".TP\n\\fB" roff(tag) "\\fR\n" roff(text)
}

BEGIN {
    print ".TH " toupper(name) " " section " \"\" \"krylovd " version "\"\n.nh\n.ad l"
    print ".SH NAME\n" name " \\- " summary
}

/^Usage: / {
    sub(/^Usage: /, "")
    if (++usages == 1)
        print ".SH SYNOPSIS\n" roff($0) "\n.SH DESCRIPTION"
    else
        print (usages == 2 ? ".SH COMMANDS\n" : "") ".SS " roff($2) "\n\\fB" roff($0) "\\fR\n.PP"
    next
}

/^\| Option/ { print ".SH OPTIONS" }
/^\| `/ {
    gsub(/`/, "")
    split($0, cell, / *\| */)
    item(cell[2] "=" cell[3], cell[5])
    print ".br\n" roff("Takes " cell[4] ".")
}
/^\|/ { next }

# An indented term, and after the last gap its meaning.
/^  [^ ].*  / {
    match($0, /  +([^ ]+ )*[^ ]+$/)
    item(substr($0, 3, RSTART - 3), substr($0, RSTART))
    next
}

/^$/ { print ".PP"; next }
{ print roff($0) }
