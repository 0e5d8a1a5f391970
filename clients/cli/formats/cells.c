#include "clients/cli/formats/cells.h"

#include "clients/cli/formats/words.h"

#include <ctype.h>
#include <string.h>

enum { MAX_NUMBER = 400 };

static bool is_blank(char c) { return c == ' ' || c == '\t'; }

bool starts_comment(const char *text)
{
    if (*text != '#')
        return *text == '%';
    const size_t name = strspn(text + 1, "ABCDEFGHIJKLMNOPQRSTUVWXYZ/0");
    return strncmp(text, "#N/A", 4) != 0 && !(name && (text[1 + name] == '!' || text[1 + name] == '?'));
}

/* The first of the `stops` outside quotes and parentheses, or the line's end. A comment ends the line, but "5%" is a
 * cell. */
static size_t find_outside(const char *text, const char *stops)
{
    char closing = '\0';
    size_t i = 0;
    for (; text[i]; i++) {
        const char c = text[i];
        if (closing)
            closing = c == closing ? '\0' : closing;
        else if (c == '"' || c == '(')
            closing = c == '(' ? ')' : '"';
        else if (strchr(stops, c) && (!strchr("%#", c) || ((!i || is_blank(text[i - 1])) && starts_comment(text + i))))
            break;
    }
    return i;
}

char cells_separator(const char *line)
{
    if (line[find_outside(line, ";%#")] == ';')
        return ';';
    const size_t comma = find_outside(line, ",%#");
    if (line[comma] != ',')
        return ' ';
    /* Between tabs, a comma inside a number is a decimal one. */
    const size_t tab = find_outside(line, "\t%#");
    const bool has_tabs = line[tab] == '\t' && line[tab + strspn(line + tab, " \t")];
    return has_tabs && isdigit((unsigned char)line[comma + 1]) ? ' ' : ',';
}

static char *trim(char *cell)
{
    char *end = cell + strlen(cell);
    for (int pass = 0; pass < 2; pass++) {
        while (is_blank(*cell))
            cell++;
        while (end > cell && is_blank(end[-1]))
            end--;
        if (!pass && end - cell >= 2 && *cell == '"' && end[-1] == '"') {
            cell++;
            end--;
        }
    }
    *end = '\0';
    return cell;
}

bool cells_split(char *line, char separator, Cells *cells)
{
    const char *stops = separator == ' ' ? " \t" : separator == ',' ? "," : ";";
    size_t length = find_outside(line, "%#");
    while (length && strchr(" \t,;", line[length - 1]))
        length--;
    line[length] = '\0';
    cells->count = 0;
    if (!line[strspn(line, " \t,;\"")])
        return true;
    for (bool more = true; more;) {
        line += strspn(line, " \t");
        char *end = line + find_outside(line, stops);
        more = *end;
        *end = '\0';
        if (cells->count == cells->capacity && !RESIZE(cells->items, cells->capacity = 2 * cells->capacity + 16))
            return false;
        cells->items[cells->count++] = trim(line);
        line = end + 1;
    }
    while (cells->count && !*cells->items[cells->count - 1])
        cells->count--;
    return true;
}

static bool parse_part(char *word, NumberStyle *style, double *value)
{
    char *comma = strchr(word, ',');
    style->has_point |= strchr(word, '.') != NULL;
    style->has_capital_exponent |= strpbrk(word, "ED") != NULL;
    if (comma) {
        const size_t sign = strspn(word, "+-"), before = (size_t)(comma - word) - sign;
        style->has_comma = true;
        style->has_decimal_comma |= strspn(comma + 1, "0123456789") != 3 || comma[4] || before > 3 || word[sign] == '0';
        *comma = '.';
    }
    return parse_real(trim(word), value);
}

/* `text` is without its i or j. NumPy writes 1+-2j as well as 1-2j. */
static bool parse_sum(char *text, NumberStyle *style, double value[2])
{
    char *sign = text + 1, imaginary[MAX_NUMBER];
    while (*sign && !(strchr("+-", *sign) && !strchr("eEdD", sign[-1])))
        sign++;
    if (!*sign)
        return parse_part(text, style, &value[1]);
    const bool is_negative = *sign == '-';
    snprintf(imaginary, sizeof imaginary, "%s", sign + 1);
    *sign = '\0';
    const bool ok = parse_part(text, style, &value[0]) && parse_part(imaginary, style, &value[1]);
    value[1] = is_negative ? -value[1] : value[1];
    return ok;
}

bool cell_parse(const char *cell, NumberStyle *style, double value[2])
{
    char copy[MAX_NUMBER], *text = copy;
    size_t length = strlen(cell);
    if (!length || length >= sizeof copy)
        return false;
    memcpy(copy, cell, length + 1);
    value[0] = value[1] = 0;
    const bool is_enclosed = *text == '(' && text[length - 1] == ')';
    if (is_enclosed) {
        text[length - 1] = '\0';
        text = trim(text + 1);
        length = strlen(text);
    }
    if (length > 1 && strchr("ij", text[length - 1])) {
        text[length - 1] = '\0';
        style->is_complex = true;
        return parse_sum(text, style, value);
    }
    if (!is_enclosed)
        return parse_part(text, style, &value[0]);
    char *comma = strchr(text, ',');
    if (!comma)
        return false;
    *comma = '\0';
    style->is_complex = true;
    return parse_part(text, style, &value[0]) && parse_part(comma + 1, style, &value[1]);
}
