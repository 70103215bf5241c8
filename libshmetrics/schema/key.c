#include "schema.h"

/* 64-bit FNV-1a. */
uint64_t checksum(text bytes)
{
	uint64_t sum = 0xcbf29ce484222325;
	for (size_t i = 0; i < bytes.len; i++)
		sum = (sum ^ (unsigned char)bytes.data[i]) * 0x100000001b3;
	return sum;
}

/* Returns the bytes of the character that t starts with, or zero if that is not UTF-8. */
static size_t rune_len(text t)
{
	const unsigned char *b = (const unsigned char *)t.data;
	if (b[0] < 0x80)
		return 1;
	size_t len = 2 + (size_t)(b[0] >= 0xe0) + (size_t)(b[0] >= 0xf0);
	if (b[0] < 0xc2 || b[0] > 0xf4 || t.len < len)
		return 0;
	for (size_t i = 1; i < len; i++) {
		if ((b[i] & 0xc0) != 0x80)
			return 0;
	}
	bool overlong = (b[0] == 0xe0 && b[1] < 0xa0) || (b[0] == 0xf0 && b[1] < 0x90);
	bool surrogate = b[0] == 0xed && b[1] > 0x9f;
	bool too_high = b[0] == 0xf4 && b[1] > 0x8f;
	return overlong || surrogate || too_high ? 0 : len;
}

void append_repaired(struct buffer *b, text t)
{
	while (t.len > 0) {
		size_t valid = 0;
		for (size_t len = 1; len > 0 && valid < t.len; valid += len)
			len = rune_len(text_after(t, valid));
		buffer_append(b, t.data, valid);
		t = text_after(t, valid);
		if (t.len > 0)
			buffer_append_text(b, text_of("\xef\xbf\xbd"));
		while (t.len > 0 && rune_len(t) == 0)
			t = text_after(t, 1);
	}
}

void append_value(struct buffer *b, text value)
{
	append_repaired(b, value);
	buffer_append(b, "\xff", 1);
}

bool next_value(text *list, text *value)
{
	const char *end = list->len > 0 ? memchr(list->data, TERMINATOR, list->len) : NULL;
	if (!end)
		return false;
	*value = (text){list->data, (size_t)(end - list->data)};
	*list = text_after(*list, value->len + 1);
	return true;
}

int index_of_value(text list, text value)
{
	text next;
	for (int i = 0; next_value(&list, &next); i++) {
		if (text_equal(next, value))
			return i;
	}
	return -1;
}

bool split_key(text key, family_id *id, text *values)
{
	if (key.len < sizeof *id || (unsigned char)key.data[0] < 0x80)
		return false;
	*id = first_word(key);
	*values = text_after(key, sizeof *id);
	return values->len == 0 || (unsigned char)key.data[key.len - 1] == TERMINATOR || is_overflow(*values);
}

/* Appends cells that hold bytes: one of checksum and length, then the bytes. */
void pack_bytes(struct buffer *cells, text bytes)
{
	uint64_t head = checksum(bytes) << 16 | bytes.len;
	uint64_t padding = 0;
	buffer_append(cells, &head, sizeof head);
	buffer_append_text(cells, bytes);
	buffer_append(cells, &padding, (size_t)words_for(bytes.len) * WORD_SIZE - bytes.len);
}

error_code read_packed(const struct segment *s, struct block b, size_t from, struct buffer *bytes)
{
	uint64_t head = 0;
	error_code err = seg_read(s, b, from, &head, 1);
	size_t len = (uint16_t)head;
	bytes->len = 0;
	for (size_t i = 1; !err && bytes->len < len; i++) {
		uint64_t word = 0;
		err = seg_read(s, b, from + i, &word, 1);
		if (!buffer_append(bytes, &word, MIN(sizeof word, len - bytes->len)))
			return ERR_NO_MEMORY;
	}
	return !err && (checksum(buffer_text(bytes)) << 16 | len) != head ? ERR_CORRUPT : err;
}
