/* Text from outside, which is taken as UTF-8 whatever the locale. krylovctl compiles this file too. */
#ifndef PROTO_TEXT_H
#define PROTO_TEXT_H

/* Puts '?' for each byte that is not UTF-8, and each character that could steer a terminal, break a line or reorder it.
 * `kept` lists the ASCII controls that stay; with NULL, all characters do. */
void text_sanitize(char *text, const char *kept);

/* Ends the line at `*rest` in place, and moves `*rest` past its LF, CR LF or CR. Returns it without a byte-order mark,
 * which concatenated files have on any line, and without leading blanks. */
char *text_cut_line(char **rest);

#endif
