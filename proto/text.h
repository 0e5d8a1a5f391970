/* Sanitises user input for messages and logs. */
#ifndef PROTO_TEXT_H
#define PROTO_TEXT_H

/* Replaces invalid UTF-8, control characters not in `kept`, and bidirectional overrides with '?'. */
void text_sanitize(char *text, const char *kept);

#endif
