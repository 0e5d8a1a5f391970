/* Text from users, on its way into a message or a log. */
#ifndef PROTO_TEXT_H
#define PROTO_TEXT_H

/* Leaves valid UTF-8 that cannot steer a terminal: each other byte becomes '?'. The control characters in `kept`
 * stay. */
void text_sanitize(char *text, const char *kept);

#endif
