#include <stdio.h>
#include <stdlib.h>

#include "base.h"

char *text_copy(text t)
{
	char *copy = calloc(t.len + 1, 1);
	if (copy && t.len > 0)
		memcpy(copy, t.data, t.len);
	return copy;
}

struct quoted quote(text t)
{
	struct quoted q = {"\""};
	size_t len = 1;
	size_t taken = 0;
	for (; taken < t.len && len < sizeof q.text - sizeof "\\xff\"..."; taken++) {
		unsigned char c = (unsigned char)t.data[taken];
		if (c < ' ' || c > '~' || c == '"' || c == '\\')
			len += (size_t)snprintf(q.text + len, sizeof q.text - len, "\\x%02x", c);
		else
			q.text[len++] = (char)c;
	}
	(void)snprintf(q.text + len, sizeof q.text - len, "\"%s", taken < t.len ? "..." : "");
	return q;
}

bool buffer_append(struct buffer *b, const void *data, size_t len)
{
	if (b->failed || len == 0)
		return !b->failed;
	if (len > b->capacity - b->len) {
		KEEP_ERRNO; /* realloc can set it, and then succeed in another way */
		size_t capacity = MAX(2 * b->capacity, b->len + len + 120);
		char *grown = realloc(b->data, capacity);
		if (!grown) {
			b->failed = true;
			return false;
		}
		b->data = grown;
		b->capacity = capacity;
	}
	memcpy(b->data + b->len, data, len);
	b->len += len;
	return true;
}

void buffer_free(struct buffer *b)
{
	free(b->data);
	*b = (struct buffer){0};
}

void *make_room(void *items, size_t len, size_t *capacity, size_t item_size)
{
	if (len < *capacity)
		return items;
	size_t larger = MAX(2 * len, 8);
	void *grown = realloc(items, larger * item_size);
	if (grown)
		*capacity = larger;
	return grown;
}
